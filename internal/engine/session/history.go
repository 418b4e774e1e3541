package session

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"gpushard/internal/cache/records"
	"gpushard/internal/engine/history"
	"gpushard/internal/report"
)

// OpenHistory starts loading what earlier runs measured, and has this run's measurements saved at its end.
func (s *Session) OpenHistory() (err error) {
	s.History = &history.Store{
		Tool: s.Tool, Path: cmp.Or(s.Flags.HistoryFile, s.Env.Get("GPUSHARD_HISTORY")), Console: s.Console,
		Scope: sync.OnceValue(func() records.Scope { return records.FindScope(s.Context, s.Dir, s.Env) }),
	}
	if s.Settings.NoLearn {
		s.History.Path = ""
		return s.loadPlan()
	}
	if s.History.Path == "" {
		if s.History.Path, err = s.usualHistoryFile(); err != nil {
			s.Console.Warnf("keeping no history: %v, or GPUSHARD_HISTORY to a file", err)
		}
	}
	if s.History.Cache, err = s.openRecords(); err != nil {
		return err
	}
	go s.History.Known(s.Context)
	return s.loadPlan()
}

// usualHistoryFile keeps projects apart. lit's test names do that themselves, by their suite's name.
func (s *Session) usualHistoryFile() (string, error) {
	name := s.Tool + "-history.json"
	if s.Tool != "lit" {
		return report.DefaultDir(s.Env, s.Dir, name)
	}
	dir, err := s.Env.CacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, name), nil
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
