package session

import (
	"cmp"
	"context"
	"fmt"
	"os/signal"
	"path/filepath"

	"gpushard/internal/cache/jit"
	"gpushard/internal/engine/python"
	"gpushard/internal/host/proc"
)

// ShareJITCaches gives Env and every test of Runner the caches of JIT compilers, if the settings
// ask for that or a run around this one has them. OpenPool calls it. It fails only on a bad setting.
func (s *Session) ShareJITCaches() error {
	if s.Flags.DryRun {
		return nil
	}
	// A run around this one fetches and saves the caches for all that are inside it.
	if dir := s.Env.Get(jit.RunVariable); dir != "" {
		s.JIT, _ = jit.Join(dir) // it may be over, or in another container
	}
	// A Bazel test has no home that outlasts it.
	if s.JIT == nil && s.Settings.JITCache && !s.Env.Has("TEST_SRCDIR") {
		if err := s.openJITCaches(); err != nil {
			return err
		}
	}
	if s.JIT != nil {
		s.Env, s.Runner.AdjustEnv = s.JIT.Apply(s.Env), s.JIT.Apply
	}
	return nil
}

func (s *Session) openJITCaches() error {
	endpoint, err := s.anyCacheEndpoint()
	if err != nil {
		return err
	}
	pool := s.Runner.Pool()
	cache, err := jit.Open(s.Context, jit.Options{
		Tool: s.Tool, Dir: s.Dir, Env: jit.Leave(s.Env), Class: pool.Class(s.Env), Endpoint: endpoint,
		LibraryFolders: append(s.builtLibraryFolders(), pool.Host.Libraries.ROCmFolders()...),
		MaxSize:        int64(cmp.Or(s.Settings.JITCacheSize, jit.DefaultMaxSize)),
		InstallHook:    func(dir string) error { return python.Install(dir, "jit") },
		Note:           s.Console.Printf, Warn: s.WarnOfCache,
	})
	if err != nil {
		if s.Context.Err() == nil {
			s.Console.Warnf("%v", s.respell(fmt.Errorf("running without --jit-cache: %w", err)))
		}
		return context.Cause(s.Context)
	}
	s.JIT = cache.Run
	s.OnClose(func() {
		ctx, stop := signal.NotifyContext(context.Background(), proc.StopSignals()...)
		defer stop()
		if s.Signal() != 0 {
			stop() // whoever stopped the run should not wait for uploads
		}
		cache.Close(ctx)
	})
	return nil
}

// builtLibraryFolders returns where the project's own build may have put a library that its tests
// load: in lib of the working folder, of its build folder, or of a folder that the command names.
func (s *Session) builtLibraryFolders() (folders []string) {
	for _, word := range append([]string{".", "build"}, s.Command...) {
		if !filepath.IsAbs(word) {
			word = filepath.Join(s.Dir, word)
		}
		folder, err := filepath.Abs(filepath.Join(word, "lib"))
		if err == nil {
			folder, err = filepath.EvalSymlinks(folder)
		}
		if err == nil {
			folders = append(folders, folder)
		}
	}
	return folders
}
