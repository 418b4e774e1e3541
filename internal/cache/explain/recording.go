package explain

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
)

// Command is a Bazel command that is about to run.
type Command struct {
	// Dir is the absolute working directory.
	Dir, Workspace string
	Env            environ.Env
	Version        bazelrc.Version
	// Options are the user's, from rc files and the command line.
	Options bazelrc.Options
	// Line is the user's command line, on which the checks of `cache doctor` run.
	Line bazelrc.CommandLine
	// KeyedDir holds the files of hardware class and settings that tests are keyed on, or is empty.
	KeyedDir string
	// Cache is the address from --cache, or empty.
	Cache string
	// PrivateDir is a folder that only the user can read, and only this command uses.
	PrivateDir string
	// Warn is told what went wrong, none of which affects the build.
	Warn func(error)
	// WarnOfCache, if set, is told in its place of a slow, dead or corrupt cache.
	WarnOfCache func(error)
}

// Recording gives a Bazel command a cache and an execution log, and explains its misses afterwards.
type Recording struct {
	// Flags go after the user's. They may hold a secret from --cache.
	Flags []string

	command Command
	// endpoint is where builds are remembered, or nil.
	endpoint *store.Endpoint
	// waited is the time that the cache has cost so far.
	waited time.Duration
	// stopWatch is nil unless the cache is from Bazel's own options. It reports whether that cache hung.
	stopWatch func() bool
	// skipped is the address of a --cache that was left out for being dead, and fault is how.
	skipped, fault string
	// disk is the default cache, if it is in use.
	disk      *diskCache
	lastBuild string
	log       string
	ownLog    bool
	// oldLog is the user's log from before the command, if there was one.
	oldLog os.FileInfo
}

// Record prepares to record a command. It fails only on a bad setting.
func Record(command Command) (*Recording, error) {
	if command.WarnOfCache == nil {
		command.WarnOfCache = command.Warn
	}
	r := &Recording{command: command}
	root, lastBuild, err := userFolders(command.Env, command.Workspace)
	if err != nil {
		return nil, err
	}
	r.lastBuild = lastBuild
	if err := r.chooseCache(root); err != nil {
		return nil, err
	}
	r.chooseLog()
	return r, nil
}

// UsesDefaultCache reports whether the command had no cache, and was given the disk cache.
func (r *Recording) UsesDefaultCache() bool { return r.disk != nil }

// SkipsCache reports whether the cache that was named is dead, and so left out.
func (r *Recording) SkipsCache() bool { return r.skipped != "" }

func (r *Recording) chooseCache(root string) error {
	c := r.command
	options := c.Options
	switch {
	case c.Cache != "":
		endpoint, err := store.FromURL(c.Cache, c.Env)
		if err != nil {
			return fmt.Errorf("--cache: %w", err)
		}
		r.useIfAlive(endpoint.WithOptions(options))
		return nil
	case options.Value("remote_cache") == "" && options.Value("remote_executor") == "" && !options.Has("disk_cache"):
		disk, err := openDiskCache(root, c.Env)
		if err != nil {
			return err
		}
		r.Flags, r.disk = []string{"--disk_cache=" + disk.dir}, &disk
		// Bazel 7 leaves outputs in the cache until they are needed, and fails if they have gone. Later ones retry.
		if c.Version.AtLeast(7) && !c.Version.AtLeast(8) && !options.Has("experimental_remote_cache_eviction_retries") {
			r.Flags = append(r.Flags, "--experimental_remote_cache_eviction_retries=5")
		}
		options = slices.Concat(options, bazelrc.ParseFlags(r.Flags))
	}
	// Bazel has its own words for an address that it cannot use.
	if endpoints, err := store.FromOptions(options, c.Workspace, c.Env); err == nil && len(endpoints) > 0 {
		r.endpoint, r.stopWatch = &endpoints[0], store.WatchForHang(endpoints[0], c.WarnOfCache)
	}
	return nil
}

// useIfAlive keeps a dead server from Bazel, which would wait a minute for each try of each action.
// A cache in Bazel's own options is not tried first: tools/bazel may yet start it, or a tunnel to it.
func (r *Recording) useIfAlive(endpoint store.Endpoint) {
	var err error
	if r.waited, err = store.CheckAlive(context.Background(), endpoint); err == nil {
		r.Flags, r.endpoint = []string{endpoint.BazelFlag()}, &endpoint
		return
	}
	r.command.WarnOfCache(fmt.Errorf("cache %s: %w; building without it. 'gpushard cache probe' can tell more", endpoint, err))
	r.Flags, r.skipped, r.fault = []string{"--remote_cache="}, serverOf(endpoint.String()), classifyComplaint(err.Error())
}

func (r *Recording) chooseLog() {
	c := r.command
	// Bazel 7 and later write only one log, so the user's must serve.
	for _, flag := range []string{
		"execution_log_compact_file", "experimental_execution_log_compact_file",
		"experimental_execution_log_file", "execution_log_binary_file", "execution_log_json_file",
	} {
		if path := c.Options.Value(flag); path != "" {
			if r.log = strings.Replace(path, "%workspace%", c.Workspace, 1); !filepath.IsAbs(r.log) {
				r.log = filepath.Join(c.Dir, r.log)
			}
			r.oldLog, _ = os.Stat(r.log)
			return
		}
	}
	r.log, r.ownLog = filepath.Join(c.PrivateDir, "execution.log"), true
	_ = os.Remove(r.log) // Bazel reports a path that it cannot write
	switch compact := !r.wouldPublishLog(); {
	case compact && c.Version.AtLeast(7, 4):
		r.Flags = append(r.Flags, "--execution_log_compact_file="+r.log)
	case compact && c.Version.AtLeast(7, 1):
		r.Flags = append(r.Flags, "--experimental_execution_log_compact_file="+r.log)
	case c.Version.AtLeast(7):
		r.Flags = append(r.Flags, "--execution_log_binary_file="+r.log, "--noexecution_log_sort")
	default: // binary, without the sorted copy that the other flags cost
		r.Flags = append(r.Flags, "--experimental_execution_log_file="+r.log)
	}
}

// wouldPublishLog reports whether a compact log would reach a cache that this build may not write to.
// Bazel uploads that form, and no other, for the readers of its build events, even with uploads off.
func (r *Recording) wouldPublishLog() bool {
	if r.endpoint == nil || !r.endpoint.ReadOnly || !strings.HasPrefix(r.endpoint.Protocol(), "grpc") {
		return false
	}
	options := r.command.Options
	return options.Value("bes_backend") != "" || slices.ContainsFunc([]string{"json", "binary", "text"}, func(form string) bool {
		flag := "build_event_" + form + "_file"
		return options.Value(flag) != "" && options.Bool(flag+"_path_conversion", true)
	})
}
