package bridge

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"gpushard/internal/base/environ"
)

// programTimeout bounds a question to ccache or sccache.
const programTimeout = 10 * time.Second

// CcacheEnv returns env with the bridge added to the remote storage of the ccache at program,
// after any that the user has set. It fails for a ccache before 4.7.
func (b *Bridge) CcacheEnv(program string, env environ.Env) (environ.Env, error) {
	own, err := ask(program, env, "--get-config", "remote_storage")
	if err != nil {
		return nil, fmt.Errorf("%s cannot use --cache, which needs ccache 4.7 or later and a valid ccache.conf: %w", program, err)
	}
	// The bridge bounds the wait for the cache itself, and may need long for a large entry.
	ours := b.url + "/ccache|layout=flat|connect-timeout=2000|operation-timeout=60000|bearer-token=" + b.token
	if b.lookups.Endpoint().ReadOnly {
		ours += "|read-only"
	}
	return env.With("CCACHE_REMOTE_STORAGE", strings.TrimSpace(own+" "+ours)), nil
}

// SccacheEnv returns env with the sccache at program set to use the bridge. It fails for an sccache
// before 0.10, and for one whose variables already name a remote store. Call it once.
//
// sccache's server keeps the settings that it started with, so the run gets a server of its own,
// on a private socket. The first compile starts it, and Close stops it.
func (b *Bridge) SccacheEnv(program string, env environ.Env) (environ.Env, error) {
	for _, name := range []string{
		"SCCACHE_BUCKET", "SCCACHE_GCS_BUCKET", "SCCACHE_OSS_BUCKET", "SCCACHE_COS_BUCKET", "SCCACHE_AZURE_BLOB_CONTAINER",
		"SCCACHE_REDIS", "SCCACHE_REDIS_ENDPOINT", "SCCACHE_REDIS_CLUSTER_ENDPOINTS", "SCCACHE_MEMCACHED",
		"SCCACHE_MEMCACHED_ENDPOINT", "SCCACHE_GHA_ENABLED", "SCCACHE_GHA_VERSION", "SCCACHE_WEBDAV_ENDPOINT",
	} {
		if env.Get(name) != "" {
			return nil, fmt.Errorf("sccache keeps the store that %s names; unset that to use --cache", name)
		}
	}
	version, err := ask(program, env, "--version")
	var major, minor int
	if _, _ = fmt.Sscanf(version, "sccache %d.%d", &major, &minor); err != nil || major == 0 && minor < 10 {
		return nil, fmt.Errorf("%s cannot use --cache, which needs the private socket of sccache 0.10 or later", program)
	}
	// Not TMPDIR, which may be too long for a socket's path.
	dir, err := os.MkdirTemp("/tmp", "gpushard-sccache-")
	if err != nil {
		return nil, err
	}
	env = env.Without("SCCACHE_WEBDAV_USERNAME", "SCCACHE_WEBDAV_PASSWORD").
		With("SCCACHE_SERVER_UDS", filepath.Join(dir, "socket")).
		With("SCCACHE_WEBDAV_ENDPOINT", b.url).
		With("SCCACHE_WEBDAV_KEY_PREFIX", "sccache").
		With("SCCACHE_WEBDAV_TOKEN", b.token)
	if cmp.Or(env.Get("HTTP_PROXY"), env.Get("http_proxy"), env.Get("ALL_PROXY"), env.Get("all_proxy")) != "" {
		// sccache would send even loopback's requests, and the token, to the proxy.
		direct := strings.TrimPrefix(cmp.Or(env.Get("NO_PROXY"), env.Get("no_proxy"))+",127.0.0.1", ",")
		env = env.With("NO_PROXY", direct)
	}
	b.sccache = &sccacheServer{program, dir, env}
	return env, nil
}

type sccacheServer struct {
	program, dir string
	env          environ.Env
}

func (s *sccacheServer) stop() {
	_, _ = ask(s.program, s.env, "--stop-server") // it fails if no compile started one
	_ = os.RemoveAll(s.dir)
}

func ask(program string, env environ.Env, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), programTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.WaitDelay = env, time.Second
	output, err := command.Output()
	return strings.TrimSpace(string(output)), err
}
