package explain

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/doctor"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/bep"
)

// A raw log is kept for those who need the values that a fingerprint hides, unless it is this large.
const maxKeptLogBytes = 256 << 20

// Finish explains the command's misses, and keeps its fingerprint in reportDir, on this host and in
// the cache. It reports false if Bazel did not get as far as building. events may be nil, and with
// ctx done the cache is left alone.
func (r *Recording) Finish(ctx context.Context, events *bep.Build, reportDir string) (Explanation, bool) {
	c := r.command
	if r.stopWatch != nil && r.stopWatch() {
		r.endpoint = nil // it has had its warning, and would only be waited for again
	}
	for _, name := range []string{FingerprintFile, ExplanationFile} {
		_ = os.Remove(filepath.Join(reportDir, name)) // an earlier run's must not pass for this one's
	}
	if inside, err := filepath.Rel(reportDir, r.log); err == nil && filepath.IsLocal(inside) && !r.ownLog {
		c.Warn(fmt.Errorf("the execution log %s holds secrets in clear; keep it out of the report folder", r.log))
	}
	build := r.readLog(events)
	if build == nil {
		r.markStale()
		return Explanation{}, false
	}
	r.noteSurroundings(ctx, build)
	m := &memory{lastBuild: r.lastBuild, warn: c.Warn, warnOfCache: c.WarnOfCache}
	defer m.close()
	if r.endpoint != nil && ctx.Err() == nil {
		m.useCache(ctx, *r.endpoint, c.Workspace, c.Env, c.Options)
		m.client.Spend(r.waited)
	}
	var earlier *fingerprint.Build
	var against string
	if len(build.Actions) > 0 {
		earlier, against = m.recall(ctx, "")
	}
	explanation, err := Explain(build, earlier, m.asker(ctx))
	explanation.Against = against
	explanation.Findings = doctor.ExamineCommand(ctx, doctor.Command{
		Dir: c.Dir, Workspace: c.Workspace, Env: c.Env, Version: c.Version, Line: c.Line, InForce: optionsOf(events),
	})
	var stored []byte
	if err == nil {
		stored, err = build.Encode()
	}
	if err != nil {
		c.Warn(fmt.Errorf("cannot explain the cache's misses: %w", err))
		return Explanation{}, false
	}
	r.write(reportDir, stored, explanation)
	if len(build.Own()) == 0 {
		stored = nil // the next build is better compared with the last that did something
	}
	r.write(r.lastBuild, stored, explanation)
	m.remember(ctx, stored)
	if r.disk != nil && ctx.Err() == nil {
		if err := r.disk.trim(); err != nil {
			c.Warn(fmt.Errorf("cannot trim the disk cache: %w", err))
		}
	}
	return explanation, true
}

// markStale keeps the last build's explanation from passing for that of a command that built nothing.
func (r *Recording) markStale() {
	const stale = "the last command stopped before it ran anything; this is the build before it"
	if last, err := ReadExplanation(r.lastBuild); err == nil && !slices.Contains(last.Warnings, stale) {
		last.Warnings = append(last.Warnings, stale)
		r.write(r.lastBuild, nil, last)
	}
}

func (r *Recording) write(dir string, stored []byte, explanation Explanation) {
	if err := writeFolder(dir, stored, explanation); err != nil {
		r.command.Warn(fmt.Errorf("cannot keep the build's fingerprint: %w", err))
	}
}

// readLog returns nil if the command wrote no log, or failed before it ran anything, unless it was
// the cache that failed it.
func (r *Recording) readLog(events *bep.Build) *fingerprint.Build {
	stoppedByCache := events != nil && setupOf(events).Stopped
	build := &fingerprint.Build{}
	info, err := os.Stat(r.log)
	if written := err == nil && info.Mode().IsRegular() && (r.oldLog == nil || !info.ModTime().Equal(r.oldLog.ModTime())); written {
		build, err = readBuild(r.log)
		if r.ownLog && (info.Size() > maxKeptLogBytes || os.Chmod(r.log, 0o600) != nil) {
			_ = os.Remove(r.log)
		}
		if err != nil {
			r.command.Warn(fmt.Errorf("cannot explain the cache's misses: %w", err))
			return nil
		}
	} else if !stoppedByCache {
		return nil
	}
	if len(build.Actions) == 0 && !stoppedByCache && (events == nil || events.ExitName != "SUCCESS") {
		return nil
	}
	build.NoteCaller(r.command.Env)
	if events != nil {
		noteEvents(build, events, func(setup *fingerprint.Setup) {
			setup.DefaultCache, setup.InCI = r.disk != nil, InCI(r.command.Env)
			if r.skipped != "" {
				setup.Remote, setup.Error = r.skipped, r.fault
			}
		})
	}
	return build
}

// noteSurroundings adds to a build what neither its log nor its events show.
func (r *Recording) noteSurroundings(ctx context.Context, build *fingerprint.Build) {
	if c := r.command; len(build.Actions) > 0 {
		noteHost(ctx, build, c.Env)
		noteKeyed(build, c.KeyedDir, c.Workspace)
		build.NoteBuildFiles(c.Workspace)
	}
}

// InCI reports whether a CI service runs the build.
func InCI(env environ.Env) bool {
	return slices.ContainsFunc([]string{"CI", "GITHUB_ACTIONS", "GITLAB_CI", "JENKINS_URL", "BUILDKITE", "TF_BUILD", "KUBERNETES_SERVICE_HOST"},
		func(name string) bool {
			return env.Get(name) != "" && !among(strings.ToLower(env.Get(name)), "0 false")
		})
}
