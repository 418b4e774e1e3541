package session

import (
	"fmt"
	"slices"
	"strconv"

	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
)

// CacheEndpoint returns the cache of --cache, with its credentials and read-only rule, or nil.
func (s *Session) CacheEndpoint() (*store.Endpoint, error) {
	readOnly, err := s.CacheIsReadOnly()
	if err != nil || s.Settings.Cache == "" {
		return nil, err
	}
	endpoint, err := store.FromURL(s.Settings.Cache, s.Env)
	if err != nil {
		return nil, fmt.Errorf("--cache: %w", err)
	}
	if s.BazelOptions != nil {
		endpoint = endpoint.InWorkspace(s.Dir)
	}
	endpoint = endpoint.WithOptions(slices.Concat(s.BazelOptions, bazelrc.ParseFlags(s.Flags.CacheFlags)))
	endpoint.ReadOnly = endpoint.ReadOnly || readOnly
	return &endpoint, nil
}

// anyCacheEndpoint is CacheEndpoint, but without --cache it gives the cache of Bazel's own options.
func (s *Session) anyCacheEndpoint() (*store.Endpoint, error) {
	own, _ := store.FromOptions(s.BazelOptions, s.Dir, s.Env) // Bazel has its own words for an address that it cannot use
	if s.Settings.Cache != "" || len(own) == 0 {
		return s.CacheEndpoint()
	}
	readOnly, err := s.CacheIsReadOnly()
	own[0].ReadOnly = own[0].ReadOnly || readOnly
	return &own[0], err
}

// CacheIsReadOnly reports whether the run may upload to no cache, whichever setting names it.
func (s *Session) CacheIsReadOnly() (bool, error) {
	text := s.Env.Get("GPUSHARD_CACHE_READ_ONLY")
	if text == "" || s.Flags.set.Changed(s.Flags.Spelling.Flag("cache-read-only")) {
		return s.Flags.CacheReadOnly, nil
	}
	readOnly, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("GPUSHARD_CACHE_READ_ONLY: %q is neither true nor false", text)
	}
	return readOnly, nil
}

// WarnOfCache prints the run's first complaint about its cache, whichever part of the run has it.
func (s *Session) WarnOfCache(err error) {
	s.cacheWarning.Do(func() { s.Console.Warnf("%v", s.respell(err)) })
}

// openRecords returns nil if there is no cache.
func (s *Session) openRecords() (*records.Client, error) {
	endpoint, err := s.anyCacheEndpoint()
	if endpoint == nil {
		return nil, err
	}
	client := records.Open(*endpoint, s.WarnOfCache)
	s.OnClose(client.Close)
	return client, nil
}
