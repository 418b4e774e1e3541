package explain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
)

// memory finds earlier builds: on this host, and in the cache. Nothing in it can fail a build.
type memory struct {
	// lastBuild is the workspace's folder on this host, or empty.
	lastBuild string
	// client is nil without a cache.
	client *records.Client
	scope  func() records.Scope
	// variants end the names of the fingerprint in the cache, the most specific first.
	variants []string
	warn     func(error)
	// warnOfCache passes on only the first complaint.
	warnOfCache func(error)
}

func (m *memory) useCache(ctx context.Context, endpoint store.Endpoint, dir string, env environ.Env, options bazelrc.Options) {
	var once sync.Once
	warn := m.warnOfCache
	if warn == nil {
		warn = m.warn
	}
	m.warnOfCache = func(err error) { once.Do(func() { warn(err) }) }
	m.client = records.Open(endpoint, m.warnOfCache)
	m.scope = sync.OnceValue(func() records.Scope { return records.FindScope(ctx, dir, env) })
	// Jobs of one branch that differ in --config each prefer their own last build.
	m.variants = []string{""}
	if configs := slices.Compact(slices.Sorted(slices.Values(options.Values("config")))); len(configs) > 0 {
		m.variants = []string{"/" + strings.Join(configs, ","), ""}
	}
}

// names returns the fingerprint's names in the cache. Each format has its own, so that releases can share a cache.
func (m *memory) names(formats ...int) (names []string) {
	for _, variant := range m.variants {
		for _, format := range formats {
			names = append(names, fmt.Sprintf("fingerprint-%d%s", format, variant))
		}
	}
	return names
}

func (m *memory) close() {
	if m.client != nil {
		m.client.Close()
	}
}

// recall returns the workspace's last build or else the cache's, with words that name it, or nil.
// It passes over the build with the given ID.
func (m *memory) recall(ctx context.Context, except string) (*fingerprint.Build, string) {
	if m.lastBuild != "" {
		build, err := readBuild(m.lastBuild)
		if err == nil && build.ID != except {
			return build, "this workspace's previous build"
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			m.warn(fmt.Errorf("ignoring the previous build: %w", err))
		}
	}
	for _, name := range m.names(fingerprint.FormatVersion, 1) {
		record, found := m.client.Load(ctx, m.scope(), name)
		if !found {
			continue
		}
		build, err := fingerprint.Decode(bytes.NewReader(record.Data))
		if err != nil {
			m.warnOfCache(fmt.Errorf("cache %s: ignoring its last build: %w", m.client.Endpoint(), err))
		} else if build.ID != except {
			return build, fmt.Sprintf("the last build of branch %s that the cache remembers", record.Branch)
		}
	}
	return nil, ""
}

func (m *memory) asker(ctx context.Context) AskCache {
	if m.client == nil {
		return nil
	}
	return func(actions []store.Digest) []store.State { return m.client.Check(ctx, actions) }
}

// remember puts a build's fingerprint, unless nil, in the cache.
// It does not if the build may not upload.
func (m *memory) remember(ctx context.Context, stored []byte) {
	if m.client == nil || m.client.Endpoint().ReadOnly {
		return
	}
	for _, name := range m.names(fingerprint.FormatVersion) {
		if stored != nil && !m.client.Save(ctx, m.scope(), name, stored) {
			break
		}
	}
}
