package bazel

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gpushard/internal/engine/runner"
	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

// clockSlack covers Bazel's estimate of when its client started.
const clockSlack = time.Second

// HandoffOf returns what a finished build's wrappers were told, or nil if that is gone or was replaced since.
func HandoffOf(build *bep.Build) *Handoff {
	dir := ""
	for _, option := range build.Options {
		path, ours := strings.CutPrefix(option.Value, repositoryName+"=")
		if ours && (option.Name == "inject_repository" || option.Name == "override_repository") {
			dir = path
		} else if option.Name == "package_path" && dir == "" {
			dir = filepath.Join(option.Value[strings.LastIndex(option.Value, ":")+1:], repositoryName)
		}
	}
	if info, err := os.Stat(filepath.Join(dir, localFile)); dir == "" || err != nil || info.ModTime().After(build.Start.Add(clockSlack)) {
		return nil
	}
	handoff, err := FindHandoff(filepath.Join(dir, wrapperFile))
	if err != nil || handoff == nil || handoff.Local == nil {
		return nil
	}
	return handoff
}

// outcomeOf counts events that were cut short as interrupted.
func outcomeOf(build *bep.Build) Outcome {
	ended := Outcome{ExitCode: build.ExitCode, Build: build, Tests: Tests(build)}
	if build.ExitName == "" || build.ExitCode == ExitInterrupted {
		ended.ExitCode, ended.Interrupted = ExitInterrupted, true
	}
	return ended
}

// RunOf returns the record of a command that ended earlier, and of any recheck that followed it.
// path is the file that build was read from.
func RunOf(build *bep.Build, path string, r *runner.Runner) result.Run {
	ended := outcomeOf(build)
	if recheck, err := bep.ReadFile(recheckPath(path)); err == nil && recheck.Start.After(build.Start) {
		var labels []string
		for _, target := range recheck.Targets {
			labels = append(labels, target.Label)
		}
		ended = ended.withRecheck(outcomeOf(recheck), labels)
	}
	run := result.Run{Tool: "bazel", Tests: ended.WithOwnFailure(), Interrupted: ended.Interrupted}
	run.Host, _ = os.Hostname() // a report can do without
	r.Describe(&run)
	run.Start, run.End = build.Start, build.End
	for _, test := range run.Tests {
		run.Simulated = cmp.Or(run.Simulated, test.Simulated)
		if end := test.Last().End; !test.Cached && end.After(run.End) {
			run.End = end // events that were cut short have no end of their own
		}
	}
	if run.End.Before(run.Start) {
		run.End = run.Start
	}
	return run
}
