package lit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/engine/history"
	"gpushard/internal/format/bazelrc"
)

const cacheRecord = "lit-timings"

// timings are what earlier runs measured, from the history file and the cache. They decide order
// and nothing else, so whatever goes wrong with them is a warning.
type timings struct {
	path    string // empty when there is nowhere to keep a history
	console *console.Console
	cache   *records.Client
	scope   records.Scope
	// known waits for the loading, which goes on while lit finds its tests.
	known  func() history.Timings
	warned bool
}

func openTimings(ctx context.Context, o Options) (*timings, error) {
	t := &timings{path: o.History, console: o.Console}
	if t.path == "" {
		if dir, err := o.Env.CacheDir(); err != nil {
			o.Console.Warnf("keeping no history: %v, or name a file with --gpu-history", err)
		} else {
			t.path = filepath.Join(dir, "lit-history.json")
		}
	}
	if o.Settings.Cache != "" {
		endpoint, err := store.FromURL(o.Settings.Cache, o.Env)
		if err != nil {
			return nil, fmt.Errorf("--gpu-cache: %w", err)
		}
		endpoint = endpoint.WithOptions(bazelrc.ParseFlags(o.CacheFlags))
		endpoint.ReadOnly = endpoint.ReadOnly || o.CacheReadOnly
		t.cache = records.Open(endpoint, func(err error) { o.Console.Warnf("%v", err) })
	}
	t.known = sync.OnceValue(func() history.Timings {
		known := t.fromFile()
		if t.cache != nil {
			t.scope = records.FindScope(ctx, o.Dir, o.Env)
			cached, err := t.fromCache(ctx)
			if err != nil {
				o.Console.Warnf("ignoring the timings in %s: %v", t.cache.Endpoint(), err)
			}
			known.Merge(cached)
		}
		return known
	})
	go t.known()
	return t, nil
}

func (t *timings) fromFile() history.Timings {
	known, err := history.Load(t.path)
	if t.warned = err != nil && !errors.Is(err, fs.ErrNotExist); t.warned {
		t.console.Warnf("ignoring the history: %v", err)
	}
	return known
}

func (t *timings) fromCache(ctx context.Context) (history.Timings, error) {
	record, found := t.cache.Load(ctx, t.scope, cacheRecord)
	if !found {
		return history.Timings{}, nil
	}
	return history.Decode(record.Data)
}

// save adds this run's measurements to the file and the cache.
func (t *timings) save(ctx context.Context, measured history.Timings) {
	if len(measured) == 0 {
		return
	}
	t.known()
	if t.path != "" {
		if _, err := history.Save(t.path, measured); err != nil && !t.warned {
			t.console.Warnf("cannot save the history: %v", err)
		}
	}
	if t.cache == nil || t.cache.Endpoint().ReadOnly {
		return
	}
	// Read again, for what other machines' shards have saved since this one started.
	merged, err := t.fromCache(ctx)
	if _, newer := errors.AsType[history.VersionError](err); !newer {
		merged.Merge(measured)
		t.cache.Save(ctx, t.scope, cacheRecord, merged.Encode())
	}
}

func (t *timings) close() {
	if t.cache != nil {
		t.cache.Close()
	}
}

// loadPlan reads --gpu-plan. A bad one is an error: shards that planned differently would lose tests.
func loadPlan(path, historyPath string) (history.Timings, error) {
	if path == "" {
		return nil, nil
	}
	plan, err := history.Load(path)
	if err != nil {
		return nil, fmt.Errorf("--gpu-plan: %w; give every shard the same copy of a history, or none", err)
	}
	planInfo, _ := os.Stat(path)
	if historyInfo, err := os.Stat(historyPath); err == nil && os.SameFile(planInfo, historyInfo) {
		return nil, fmt.Errorf("--gpu-plan: %s is the history that this run rewrites; give every shard the same copy of it", path)
	}
	return plan, nil
}
