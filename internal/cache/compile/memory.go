package compile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/cache/explain"
	"gpushard/internal/cache/records"
)

// FingerprintFile is the fingerprint's name in a report folder. It holds no secret.
const FingerprintFile = "compile-fingerprint.bin"

// memory keeps builds on this host and in the cache.
type memory struct {
	Options
	// lastBuild is the checkout's folder on this host, or empty.
	lastBuild string
	// client is nil without a cache, and with one that has failed already.
	client *records.Client
	scope  records.Scope
}

func openMemory(ctx context.Context, o Options, root string, cacheFailed bool) *memory {
	m := &memory{Options: o, lastBuild: lastBuildFolder(o.Env, root)}
	if o.Endpoint != nil && !cacheFailed {
		m.client, m.scope = records.Open(*o.Endpoint, o.WarnOfCache), records.FindScope(ctx, root, o.Env)
	}
	return m
}

func (m *memory) close() {
	if m.client != nil {
		m.client.Close()
	}
}

// lastBuildFolder returns "" for a user with no cache folder.
func lastBuildFolder(env environ.Env, root string) string {
	bazel, err := explain.LastBuildFolder(env, root)
	if err != nil {
		return ""
	}
	return bazel + "-ninja"
}

// names returns the fingerprint's names in the cache. Jobs of one branch that run different commands,
// such as a debug and a release build, each prefer their own last build.
func (m *memory) names() []string {
	name := fmt.Sprintf("compile-fingerprint-%d", formatVersion)
	command := strings.Join(secret.ValuesIn(m.Env).Args(m.Command), " ")
	return []string{fmt.Sprintf("%s/%016x", name, hashOf([]byte(command))), name}
}

// recall returns the checkout's last build or else the cache's, with words that name it, or nil.
func (m *memory) recall(ctx context.Context) (*build, string) {
	if m.lastBuild != "" {
		earlier, err := readBuild(m.lastBuild)
		if err == nil {
			return earlier, "this checkout's previous build"
		} else if !errors.Is(err, fs.ErrNotExist) {
			m.Warn(fmt.Errorf("ignoring the previous build: %w", err))
		}
	}
	if m.client == nil {
		return nil, ""
	}
	for _, name := range m.names() {
		if record, found := m.client.Load(ctx, m.scope, name); found {
			earlier, err := decode(bytes.NewReader(record.Data))
			if err == nil {
				return earlier, fmt.Sprintf("the last build of branch %s that the cache remembers", record.Branch)
			}
			m.WarnOfCache(fmt.Errorf("cache %s: ignoring its last build: %w", m.client.Endpoint(), err))
		}
	}
	return nil, ""
}

// remember keeps an explanation. A nil fingerprint leaves the earlier one in place.
func (m *memory) remember(ctx context.Context, stored []byte, explanation explain.Explanation) {
	for _, dir := range []string{m.ReportDir, m.lastBuild} {
		if dir == "" {
			continue
		}
		err := explanation.Save(dir)
		if err == nil && stored != nil {
			err = atomicfile.WriteFile(filepath.Join(dir, FingerprintFile), stored, 0o666)
		}
		if err != nil {
			m.Warn(fmt.Errorf("cannot keep the build's fingerprint: %w", err))
		}
	}
	for _, name := range m.names() {
		if m.client == nil || stored == nil || !m.client.Save(ctx, m.scope, name, stored) {
			break
		}
	}
}

// clearReport keeps an earlier run's files from passing for this one's.
func clearReport(dir string) {
	if dir != "" {
		_, _ = os.Remove(filepath.Join(dir, FingerprintFile)), os.Remove(filepath.Join(dir, explain.ExplanationFile))
	}
}

func readBuild(dir string) (*build, error) {
	path := filepath.Join(dir, FingerprintFile)
	stored, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	b, err := decode(stored)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return b, nil
}
