package session

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/engine/history"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/report"
)

// OpenHistory starts loading what earlier runs measured, and has this run's measurements saved at its end.
func (s *Session) OpenHistory() (err error) {
	s.History = &history.Store{
		Tool: s.Tool, Path: cmp.Or(s.Flags.HistoryFile, s.Env.Get("GPUSHARD_HISTORY")), Console: s.Console,
		Scope: sync.OnceValue(func() records.Scope { return records.FindScope(s.Context, s.Dir, s.Env) }),
	}
	if s.History.Path == "" {
		if s.History.Path, err = s.usualHistoryFile(); err != nil {
			s.Console.Warnf("keeping no history: %v, or GPUSHARD_HISTORY to a file", err)
		}
	}
	if s.History.Cache, err = s.openCache(); err != nil {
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

// openCache returns nil if there is no cache.
func (s *Session) openCache() (*records.Client, error) {
	readOnly := s.Flags.CacheReadOnly
	if text := s.Env.Get("GPUSHARD_CACHE_READ_ONLY"); text != "" && !s.Flags.set.Changed(s.Flags.Spelling.Flag("cache-read-only")) {
		var err error
		if readOnly, err = strconv.ParseBool(text); err != nil {
			return nil, fmt.Errorf("GPUSHARD_CACHE_READ_ONLY: %q is neither true nor false", text)
		}
	}
	if s.Settings.Cache == "" {
		return nil, nil
	}
	endpoint, err := store.FromURL(s.Settings.Cache, s.Env)
	if err != nil {
		return nil, fmt.Errorf("--cache: %w", err)
	}
	endpoint = endpoint.WithOptions(bazelrc.ParseFlags(s.Flags.CacheFlags))
	endpoint.ReadOnly = endpoint.ReadOnly || readOnly
	client := records.Open(endpoint, func(err error) { s.Console.Warnf("%v", err) })
	s.OnClose(client.Close)
	return client, nil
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
