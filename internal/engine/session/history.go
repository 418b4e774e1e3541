package session

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"sync"

	"gpushard/internal/cache/records"
	"gpushard/internal/engine/history"
	"gpushard/internal/format/bazelrc"
)

// OpenHistory starts loading what earlier runs measured, and has this run's measurements saved at its end.
func (s *Session) OpenHistory() (err error) {
	s.History = &history.Store{Tool: s.Tool, Path: s.namedHistory(), Console: s.Console, Scope: s.scopeFinder()}
	if s.Settings.NoLearn {
		s.History.Path = ""
		return s.loadPlan()
	}
	if s.History.Path == "" {
		if s.History.Path, s.History.Project, err = history.UsualPlace(s.Env, s.Dir, s.Tool); err != nil {
			s.Console.Warnf("keeping no history: %v, or GPUSHARD_HISTORY to a file", err)
		}
	}
	if s.History.Cache, err = s.openRecords(); err != nil {
		return err
	}
	go s.History.Known(s.Context)
	return s.loadPlan()
}

// Remembered returns the tests of every tool that has run in the project, the slowest first.
func (s *Session) Remembered() ([]history.Entry, error) {
	cache, err := s.openRecords()
	if err != nil {
		return nil, err
	}
	entries := []history.Entry{}
	if named := s.namedHistory(); named != "" {
		timings, err := history.Load(named)
		entries = timings.Entries("")
		history.SlowestFirst(entries)
		return entries, err
	}
	scope := s.scopeFinder()
	for _, tool := range []string{"bazel", "ctest", "exec", "lit", "pytest"} {
		store, dir := history.Store{Tool: tool, Cache: cache, Scope: scope, Console: s.Console}, s.Dir
		if workspace, _ := bazelrc.FindWorkspace(dir); tool == "bazel" && workspace != "" {
			dir = workspace
		}
		store.Path, store.Project, _ = history.UsualPlace(s.Env, dir, tool) // with no place for a file, there is none
		known := store.Known(s.Context)
		maps.DeleteFunc(known, func(_ string, timing history.Timing) bool { return timing.Foreign() })
		entries = append(entries, known.Entries(tool)...)
	}
	history.SlowestFirst(entries)
	return entries, nil
}

func (s *Session) namedHistory() string {
	return cmp.Or(s.Flags.HistoryFile, s.Env.Get("GPUSHARD_HISTORY"))
}

func (s *Session) scopeFinder() func() records.Scope {
	return sync.OnceValue(func() records.Scope { return records.FindScope(s.Context, s.Dir, s.Env) })
}

// loadPlan refuses a bad plan, since shards that planned differently would lose tests.
func (s *Session) loadPlan() (err error) {
	path, flag := cmp.Or(s.Flags.PlanFile, s.Env.Get("GPUSHARD_PLAN")), s.Flags.Spelling.Flag("plan")
	if path == "" {
		return nil
	}
	if s.Plan, err = history.Load(path); err != nil {
		return fmt.Errorf("--%s: %w; give every shard the same copy of a history, or none", flag, err)
	}
	planInfo, _ := os.Stat(path)
	if historyInfo, err := os.Stat(s.History.Path); err == nil && os.SameFile(planInfo, historyInfo) {
		return fmt.Errorf("--%s: %s is the history that this run rewrites; give every shard the same copy of it", flag, path)
	}
	return nil
}
