package bazel

import (
	"context"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/doctor"
	"gpushard/internal/cache/explain"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/result"
)

// CacheRecording follows one command's use of its cache.
type CacheRecording struct {
	recording *explain.Recording
	console   *console.Console
	line      string
	findings  []doctor.Finding
}

// UseCache adds the flags for a cache and an execution log. Without --cache that is the user's own
// cache or, with none, a disk cache.
func (c *Command) UseCache(s *session.Session) (*CacheRecording, error) {
	readOnly, err := s.CacheIsReadOnly()
	if err != nil {
		return nil, err
	}
	options := c.Options
	if readOnly {
		noUploads := []string{"--noremote_upload_local_results"}
		c.Flags, options = append(c.Flags, noUploads...), slices.Concat(options, bazelrc.ParseFlags(noUploads))
	}
	recording, err := explain.Record(explain.Command{
		Dir: c.program.Dir, Workspace: c.Workspace, Env: c.program.Env, Version: c.Version, Options: options,
		Line: c.Line, KeyedDir: c.state.repository().dir, Cache: s.Settings.Cache, PrivateDir: c.state.privateDir(),
		Warn: func(err error) { c.console.Warnf("%s", console.Printable(err.Error())) }, WarnOfCache: s.WarnOfCache,
	})
	if err != nil {
		return nil, err
	}
	if recording.SkipsCache() {
		s.Settings.Cache, s.BazelOptions = "", nil // the rest of the run would only wait for it, and warn, again
	}
	if recording.UsesDefaultCache() {
		c.warnOfUnusedCache()
		// Bazel 7 and later leave most outputs of a hit in the cache. With no cache they would all be in bazel-bin.
		if !c.Options.Has("remote_download_outputs") {
			c.Flags = append(c.Flags, "--remote_download_outputs=all")
		}
	}
	c.Flags = append(c.Flags, recording.Flags...)
	return &CacheRecording{recording: recording, console: c.console}, nil
}

// warnOfUnusedCache catches a remote cache set only for another command, which the disk cache would mask.
func (c *Command) warnOfUnusedCache() {
	reader := bazelrc.Reader{Dir: c.program.Dir, Env: c.program.Env, Workspace: c.Workspace, Version: c.Version, MissingImport: func(error) {}}
	files, err := reader.Read(c.Line.Startup)
	if err != nil || c.Options.Has("remote_cache") {
		return
	}
	for _, option := range files.Options.All("remote_cache") {
		if option.Value != "" && (option.Config == "" || slices.Contains(c.Options.Values("config"), option.Config)) {
			c.console.Warnf("%s sets a remote cache under %q, which does not apply to 'bazel %s'; using a disk cache. Put that line under \"build\"",
				option.Where(), option.Section(), c.Line.Command)
			return
		}
	}
}

// Finish explains the command's misses and remembers the build. It returns nil if nothing was built.
func (c *CacheRecording) Finish(outcome Outcome, reportDir string) *result.CacheUse {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if outcome.Interrupted {
		cancel() // whoever stopped the build should not wait for the cache
	}
	explanation, ok := c.recording.Finish(ctx, outcome.Build, reportDir)
	if !ok {
		return nil
	}
	for _, warning := range explanation.Warnings {
		c.console.Warnf("%s", console.Printable(warning))
	}
	c.line, c.findings = explanation.Line(), explanation.ShownFindings()
	return explanation.Use()
}

// PrintLine prints the hits, the misses and the top cause, if Finish found them. Before them come the
// faults of the configuration that may explain any waste. It prints them only once.
func (c *CacheRecording) PrintLine() {
	if c == nil || c.line == "" {
		return
	}
	for _, finding := range c.findings {
		if finding.Kind != doctor.KindNoRepositoryCache { // which costs downloads, not hits
			c.console.Printf("%s", console.Printable(finding.Where()+": "+finding.Message+"; fix: "+finding.Fix))
		}
	}
	c.console.Printf("cache: %s", c.line)
	c.line = ""
}
