// Package cachebridge tests the compile cache's bridge with real ccache, sccache, gcc and nginx.
package cachebridge

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/cache/bridge"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
)

const password = "hunter2-x7"

// project is one C file, and a gcc that counts the objects that it really compiles.
type project struct {
	t            *testing.T
	dir, program string
	env          environ.Env
}

func newProject(t *testing.T, launcher string) project {
	t.Helper()
	dir := harness.Dir(t)
	harness.WriteFiles(t, dir, map[string]string{
		"a.c": "int answer(void) { return 42; }\n",
		"gcc": "#!/bin/sh\ncase \" $* \" in *' -E '*) ;; *' -c '*) echo >>" + dir + "/compiles;; esac\nexec " + harness.Tool(t, "gcc") + " \"$@\"\n",
	})
	return project{t, dir, harness.CompileCache(t, launcher), environ.Env{"PATH=" + os.Getenv("PATH")}}
}

type outcome struct {
	compiled bool
	object   string
	stats    bridge.Stats
	warnings []string
}

func start(t *testing.T, warn func(error), address string, flags ...string) *bridge.Bridge {
	t.Helper()
	endpoint, err := store.FromURL(address, nil)
	if err != nil {
		t.Fatal(err)
	}
	b, err := bridge.Start(endpoint.WithOptions(bazelrc.ParseFlags(flags)), warn)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// build compiles the file as a fresh container would: with a new home, and a bridge of its own.
func (p project) build(address string, flags ...string) (got outcome) {
	t := p.t
	t.Helper()
	b := start(t, func(err error) { got.warnings = append(got.warnings, err.Error()) }, address, flags...)
	defer func() { got.stats = b.Close(t.Context()) }()
	settings := b.CcacheEnv
	if filepath.Base(p.program) == "sccache" {
		settings = b.SccacheEnv
	}
	env, err := settings(p.program, p.env.With("HOME", harness.Dir(t)))
	if err != nil {
		t.Fatal(err)
	}
	counter, object := filepath.Join(p.dir, "compiles"), filepath.Join(p.dir, "a.o")
	_, _ = os.Remove(counter), os.Remove(object)
	if run := harness.Run(t, p.dir, env, p.program, filepath.Join(p.dir, "gcc"), "-c", "a.c", "-o", "a.o").Want(t, 0); run.Stderr != "" {
		t.Errorf("the compile printed %q", run.Stderr)
	}
	_, err = os.Stat(counter)
	got.compiled, got.object = err == nil, harness.ReadFile(t, object)
	return got
}

func forEachLauncher(t *testing.T, test func(*testing.T, project)) {
	t.Parallel()
	for _, launcher := range []string{"ccache-4.7", "ccache-4.14", "sccache"} {
		t.Run(launcher, func(t *testing.T) {
			t.Parallel()
			test(t, newProject(t, launcher))
		})
	}
}

func TestFreshContainerHitsOnEachProtocol(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, p project) {
		tls := cacheserver.NewCertificates(t)
		https := cacheserver.StartNginx(t, cacheserver.NginxOptions{TLS: tls, User: "ci", Password: password})
		grpcs := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{TLS: tls, Instance: "gpu", Headers: map[string]string{"x-api-key": password}})
		p.env = p.env.With("http_proxy", "http://"+cacheserver.Refusing(t))
		for address, flags := range map[string][]string{
			harness.Dir(t): nil,
			strings.Replace(https.URL, "//", "//ci:"+password+"@", 1): tls.Flags(),
			grpcs.URL: append(tls.Flags(), "--remote_instance_name=gpu", "--remote_header=x-api-key="+password),
		} {
			cold, warm := p.build(address, flags...), p.build(address, flags...)
			if !cold.compiled || cold.stats.Stored == 0 || warm.compiled || warm.stats.Hits == 0 || warm.object != cold.object {
				t.Errorf("%s: compiled %t with %+v, then %t with %+v", address, cold.compiled, cold.stats, warm.compiled, warm.stats)
			}
			if warnings := slices.Concat(cold.warnings, warm.warnings); len(warnings) > 0 {
				t.Errorf("a sound cache gave warnings: %q", warnings)
			}
		}
	})
}

func TestReadOnlyRunHitsAndNeverUploads(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, p project) {
		const readOnly = "--noremote_upload_local_results"
		cache := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{})
		if got := p.build(cache.URL, readOnly); !got.compiled || len(cache.Blobs()) > 0 || len(got.warnings) > 0 {
			t.Errorf("%d blobs were written; warnings are %q", len(cache.Blobs()), got.warnings)
		}
		p.build(cache.URL)
		if p.build(cache.URL, readOnly).compiled {
			t.Error("a read-only run missed")
		}
	})
}

func TestCorruptEntryIsNeverUsedAndIsMended(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, p project) {
		cache := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{})
		cold := p.build(cache.URL)
		for hash, data := range cache.Blobs() {
			cache.SetBlob(hash, append(slices.Clone(data[:len(data)-1]), data[len(data)-1]^1))
		}
		got := p.build(cache.URL)
		if !got.compiled || got.object != cold.object || len(got.warnings) != 1 || !strings.Contains(got.warnings[0], "does not match its digest") {
			t.Errorf("compiled %t, with warnings %q", got.compiled, got.warnings)
		}
		if p.build(cache.URL).compiled {
			t.Error("the entry was not replaced")
		}
	})
}

func TestBadCacheCostsOneWarning(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, p project) {
		for cause, address := range map[string]string{
			"too slow":              "http://ci:" + password + "@" + cacheserver.Silent(t),
			"connection refused":    "grpc://" + cacheserver.Refusing(t),
			"authentication failed": cacheserver.StartNginx(t, cacheserver.NginxOptions{User: "ci", Password: password}).URL,
			"access denied":         cacheserver.StartNginx(t, cacheserver.NginxOptions{ReadOnly: true}).URL,
		} {
			got := p.build(address)
			if !got.compiled || len(got.warnings) != 1 || !strings.Contains(got.warnings[0], cause) || strings.Contains(got.warnings[0], password) {
				t.Errorf("%s: compiled %t, with warnings %q", cause, got.compiled, got.warnings)
			}
		}
	})
}

func TestUsersOwnRemoteStorageIsKept(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, p project) {
		if filepath.Base(p.program) == "sccache" {
			b := start(t, nil, harness.Dir(t))
			defer b.Close(t.Context())
			if _, err := b.SccacheEnv(p.program, p.env.With("SCCACHE_BUCKET", "theirs")); err == nil {
				t.Error("sccache's bucket was replaced")
			}
			return
		}
		theirs := harness.Dir(t)
		harness.WriteFiles(t, p.dir, map[string]string{"ccache.conf": "remote_storage = file:" + theirs + "|umask=002\n"})
		p.env = p.env.With("CCACHE_CONFIGPATH", filepath.Join(p.dir, "ccache.conf"))
		got := p.build(harness.Dir(t))
		if entries, _ := os.ReadDir(theirs); len(entries) == 0 || got.stats.Stored == 0 {
			t.Errorf("their storage has %d entries, and ours %d", len(entries), got.stats.Stored)
		}
	})
}

func TestBridgeServesOnlyItsOwnRun(t *testing.T) {
	t.Parallel()
	p, cache := newProject(t, "sccache"), cacheserver.StartGRPC(t, cacheserver.GRPCOptions{})
	b := start(t, func(err error) { t.Error(err) }, cache.URL)
	env, err := b.SccacheEnv(p.program, p.env.With("HOME", p.dir))
	if err != nil {
		t.Fatal(err)
	}
	harness.Run(t, p.dir, env, p.program, "--start-server").Want(t, 0)
	socket := env.Get("SCCACHE_SERVER_UDS")
	if info, err := os.Stat(filepath.Dir(socket)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the socket's folder is %v, %v", info, err)
	}
	request := func(method, token string) (int, error) {
		request, _ := http.NewRequest(method, env.Get("SCCACHE_WEBDAV_ENDPOINT")+"/sccache/key", strings.NewReader("data"))
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, err
		}
		return response.StatusCode, response.Body.Close()
	}
	for _, method := range []string{http.MethodGet, http.MethodPut} {
		for _, token := range []string{"", "of another run"} {
			if code, err := request(method, token); code != http.StatusUnauthorized {
				t.Errorf("%s with the token %q: %d, %v", method, token, code, err)
			}
		}
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	b.Close(interrupted)
	if _, err := request(http.MethodGet, env.Get("SCCACHE_WEBDAV_TOKEN")); err == nil || len(cache.Blobs()) > 0 {
		t.Errorf("after the run: %v, with %d blobs", err, len(cache.Blobs()))
	}
	if _, err := os.Stat(filepath.Dir(socket)); err == nil {
		t.Error("the socket outlived the run")
	}
}
