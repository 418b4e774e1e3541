package session

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

const rerunFlag = "rerun-failed"

// Rerun chooses the tests of --rerun-failed. A nil one chooses every test. It is safe for concurrent use.
type Rerun struct {
	// Incomplete says that the last run failed in a way that is no test's, so its report may lack tests.
	Incomplete bool
	// unexplained says that it failed though no test did, as a pytest does that checks its coverage.
	// Only running every test again can show that to be mended.
	unexplained bool
	finished    map[string]bool
	last        result.Run
	// reported maps the names that tools use to the keys of found.
	reported map[string][]string
	// script, in a part of a script, is the whole run's, and hears of what the part finds.
	script *Rerun

	mu sync.Mutex
	// found has a key for each test that failed or did not run, and says whether this run has it.
	found map[string]bool
}

// WithRerun adds --rerun-failed.
func (f *Flags) WithRerun() *Flags {
	f.set.BoolVar(&f.RerunFailed, f.Spelling.Flag(rerunFlag), false, "run only the tests that failed or did not run in the last report")
	return f
}

// loadRerun reads the last report, before this run clears it.
func (s *Session) loadRerun() error {
	if !s.Flags.RerunFailed || s.NoReport {
		return nil
	}
	dir := s.Settings.ReportDir
	if dir == "" {
		dir, _ = report.DefaultDir(s.Env, s.Dir, cmp.Or(s.Folder, s.Tool)) // without one, there is no report to load
	}
	last, err := report.Load(dir)
	if err == nil && last.Tool != s.Tool {
		err = fmt.Errorf("the report in %s is of %.20s", dir, console.Printable(last.Tool))
	}
	if err != nil {
		return fmt.Errorf("--%s needs the last report: %w; run the tests once without it", s.Flags.Spelling.Flag(rerunFlag), err)
	}
	// Commands that are run from one folder share a report, and one's pass says nothing of another's tests.
	if s.Rerun = newRerun(last); s.Rerun.nothingToRun() && !slices.Equal(s.choosingWords(last.Command), s.choosingWords(s.Command)) {
		s.Console.Printf("the last report has no failure, but is of another command, so every test runs")
		s.Rerun = nil
	}
	return nil
}

// choosingWords returns a command as a report stores it, without the words that a rerun may add.
func (s *Session) choosingWords(command []string) []string {
	spell := s.Flags.Spelling.Flag
	added := []string{"--", "--" + spell(rerunFlag), "--" + spell("dry-run"), "--" + spell("json")}
	words := secret.ValuesIn(command).Args(command[min(1, len(command)):])
	return slices.DeleteFunc(words, func(word string) bool { return slices.Contains(added, word) })
}

func newRerun(last result.Run) *Rerun {
	r := &Rerun{last: last, Incomplete: len(last.Tests) == 0 || len(last.MergeProblems()) > 0, finished: map[string]bool{}, found: map[string]bool{}, reported: map[string][]string{}}
	for _, test := range last.Tests {
		switch name := test.Name; {
		case strings.HasPrefix(name, OwnFailureName(last.Tool)):
			r.Incomplete, r.unexplained = true, r.unexplained || test.Status == result.Failed
		case test.NeedsRerun():
			r.add(name)
		default:
			r.finished[name] = true
		}
	}
	for _, name := range last.LeftOut {
		r.add(name)
	}
	return r
}

func (r *Rerun) add(name string) {
	r.found[name], r.reported[name] = false, append(r.reported[name], name)
	if plain := withoutRemark(name); plain != name {
		r.reported[plain] = append(r.reported[plain], name)
	}
}

// withoutRemark drops what reports add to tell apart a test's shards, or two tests with one name.
func withoutRemark(name string) string {
	if at := strings.LastIndex(name, " ("); at > 0 && strings.HasSuffix(name, ")") {
		return name[:at]
	}
	return name
}

// Wants reports whether the test with this name should run, and counts it as found.
func (r *Rerun) Wants(name string) bool {
	r.Found(name)
	return r == nil || len(r.reported[name]) > 0 || r.unexplained || r.Incomplete && !r.finished[name]
}

// Found says that this run has these tests, so that their last failures are not left out of it.
func (r *Rerun) Found(names ...string) {
	if r == nil {
		return
	}
	r.script.Found(names...)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		for _, reported := range r.reported[name] {
			r.found[reported] = true
		}
	}
}

// Names returns what failed or did not run, as the last report named it.
func (r *Rerun) Names() []string {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.found))
}

func (r *Rerun) nothingToRun() bool { return r != nil && !r.Incomplete && len(r.found) == 0 }

// checkRerun keeps the failures that a run did not reach from passing for cured: it fails a run that
// passed and found none, and otherwise leaves them in the report for the next rerun.
func (s *Session) checkRerun(passed bool) error {
	if s.Rerun == nil || s.Script && s.Flags.DryRun || s.Outer != nil && !s.Flags.RerunFailed {
		return nil // under a script, the outer run checks
	}
	s.Rerun.noteRecorded(s.Record.run.Tests)
	missing := slices.DeleteFunc(s.Rerun.Names(), func(name string) bool { return s.Rerun.found[name] })
	switch {
	case len(missing) == 0:
	case len(missing) < len(s.Rerun.found):
		if s.Record.run.LeftOut = missing; passed {
			s.Console.Warnf("this command left out %s that failed last time, such as %.200s", console.Count(len(missing), "test"), console.Printable(missing[0]))
		}
	case passed:
		return fmt.Errorf("--%s: this command selects none of the tests that failed, such as %.200s; repeat the command that ran them",
			s.Flags.Spelling.Flag(rerunFlag), console.Printable(missing[0]))
	case slices.ContainsFunc(s.Record.run.Tests, func(t result.Test) bool { return t.Status.IsFailure() }):
		s.Record.run.LeftOut = missing // with no such failure, the run's own makes the next rerun take every test
	}
	return nil
}

// commandToRerun returns this run's command with --rerun-failed, or nil where that would not help.
func (s *Session) commandToRerun() []string {
	flag := s.Flags.Spelling.Flag(rerunFlag)
	at := 1
	if flag == rerunFlag {
		at = 2 // after gpushard's subcommand
	}
	switch {
	case !s.Flags.Has(flag) || s.ReportDir == "" || len(s.Command) < at || len(s.Record.run.Tests) == 0:
		return nil
	case s.Flags.RerunFailed:
		return s.Command
	}
	command := slices.Clone(s.Command)
	if ours := s.Flags.wordsBeforeDashes; ours != nil {
		command = slices.Insert(command, min(at+*ours, len(command)), "--")
	}
	if s.displaced {
		command = slices.Insert(command, at, "--"+s.Flags.Spelling.Flag("report-dir")+"="+s.ReportDir)
	}
	return slices.Insert(command, at, "--"+flag)
}
