package history

import (
	"context"
	"errors"
	"io/fs"
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/records"
	"gpushard/internal/result"
)

// Store is what earlier runs of one tool measured, in a file and in the cache. No verdict depends
// on it, so whatever goes wrong with it is a warning.
type Store struct {
	Tool string
	// Path is empty when there is nowhere to keep a file, and Cache nil without a cache.
	Path string
	// Project marks this project's entries in a file that holds others' too.
	Project string
	Cache   *records.Client
	Scope   func() records.Scope
	Console *console.Console

	load   sync.Once
	known  Timings
	warned bool
}

// Known returns what the file and the cache held when it was first called. The caller must not change it.
func (s *Store) Known(ctx context.Context) Timings {
	s.load.Do(func() {
		var err error
		s.known, err = loadRegular(s.Path)
		if s.warned = err != nil && !errors.Is(err, fs.ErrNotExist); s.warned {
			s.Console.Warnf("ignoring the history: %v", err)
		}
		s.known.seenFrom(s.Project)
		if s.Cache == nil {
			return
		}
		cached, err := fromCache(ctx, s.Cache, s.Scope(), s.Tool)
		if err != nil {
			s.Console.Warnf("ignoring the timings in %s: %v", s.Cache.Endpoint(), err)
		}
		s.known.Merge(cached)
	})
	return s.known
}

// Save adds what a run measured on a class of hardware to the file and the cache.
func (s *Store) Save(ctx context.Context, tests []result.Test, class string) {
	measured := s.Known(ctx).After(tests, class)
	if len(measured) == 0 {
		return
	}
	if s.Path != "" {
		if _, err := Save(s.Path, measured.markedAs(s.Project)); err != nil && !s.warned {
			s.Console.Warnf("cannot save the history: %v", err)
		}
	}
	if s.Cache != nil && !s.Cache.Endpoint().ReadOnly {
		measured.Share(ctx, s.Cache, s.Scope(), s.Tool)
	}
}
