package bazel

import (
	"context"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/explain"
	"gpushard/internal/cache/records"
	"gpushard/internal/engine/history"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/result"
)

// CacheRecording follows one command's use of its cache.
type CacheRecording struct {
	recording *explain.Recording
	console   *console.Console
	line      string
}

// UseCache adds the flags for a cache and an execution log. An empty address means the user's own
// cache or, with none, a disk cache.
func (s *Session) UseCache(address string) (*CacheRecording, error) {
	recording, err := explain.Record(explain.Command{
		Dir: s.program.Dir, Workspace: s.Workspace, Env: s.program.Env, Version: s.Version, Options: s.Options,
		Cache: address, PrivateDir: s.PrivateDir(),
		Warn: func(err error) { s.console.Warnf("%s", console.Printable(err.Error())) },
	})
	if err != nil {
		return nil, err
	}
	if recording.UsesDefaultCache() {
		s.warnOfUnusedCache()
	}
	s.Flags = append(s.Flags, recording.Flags...)
	return &CacheRecording{recording: recording, console: s.console}, nil
}

// warnOfUnusedCache catches a remote cache set only for another command, which the disk cache would mask.
func (s *Session) warnOfUnusedCache() {
	reader := bazelrc.Reader{Dir: s.program.Dir, Env: s.program.Env, Workspace: s.Workspace, Version: s.Version, MissingImport: func(error) {}}
	files, err := reader.Read(s.Line.Startup)
	if err != nil || s.Options.Has("remote_cache") {
		return
	}
	for _, option := range files.Options.All("remote_cache") {
		if option.Value != "" && (option.Config == "" || slices.Contains(s.Options.Values("config"), option.Config)) {
			s.console.Warnf("%s sets a remote cache under %q, which does not apply to 'bazel %s'; using a disk cache. Put that line under \"build\"",
				option.Where(), option.Section(), s.Line.Command)
			return
		}
	}
}

// Finish explains the command's misses and remembers the build. It returns nil if nothing was built.
func (c *CacheRecording) Finish(outcome Outcome, tests []result.Test, reportDir string) *result.CacheUse {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if outcome.Interrupted {
		cancel() // whoever stopped the build should not wait for the cache
	}
	explanation, ok := c.recording.Finish(ctx, outcome.Build, func(ctx context.Context, client *records.Client, scope records.Scope) {
		history.FromTests(tests).Share(ctx, client, scope, "bazel")
	}, reportDir)
	if !ok {
		return nil
	}
	for _, warning := range explanation.Warnings {
		c.console.Warnf("%s", console.Printable(warning))
	}
	if c.line = explanation.Line(); explanation.WastedSeconds > 0 {
		c.line += "; see 'gpushard cache explain'"
	}
	return explanation.Use()
}

// PrintLine prints the hits, the misses and the top cause, if Finish found them.
func (c *CacheRecording) PrintLine() {
	if c.line != "" {
		c.console.Printf("cache: %s", c.line)
	}
}
