package script

import (
	"cmp"
	"context"
	"os/signal"
	"path/filepath"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/cache/compile"
	"gpushard/internal/engine/session"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// cacheCompiles puts ccache or sccache behind the command's CMake builds. Bazel sees none of its changes to env.
func cacheCompiles(s *session.Session, env environ.Env) (*compile.Run, error) {
	endpoint, err := s.CacheEndpoint()
	dir, dirErr := filepath.Abs(s.Dir)
	if err = cmp.Or(err, dirErr); err != nil {
		return nil, err
	}
	return compile.Start(compile.Options{
		Launcher: s.Settings.CompileCache, AnyPath: s.Settings.CompileCacheAnyPath, Endpoint: endpoint,
		Command: s.Command, Dir: dir, ReportDir: s.ReportDir, Env: env, WarnOfCache: s.WarnOfCache,
		Warn: func(err error) { s.Console.Warnf("%s", console.Printable(err.Error())) },
	})
}

// closeCompiles explains the misses, before the report is written.
func closeCompiles(s *session.Session, run *compile.Run, failed bool) {
	ctx, stop := signal.NotifyContext(context.Background(), proc.StopSignals()...)
	defer stop()
	if s.Signal() != 0 {
		stop() // whoever stopped the run should not wait for the cache
	}
	outcome := run.Close(ctx, failed)
	if outcome.Advice != "" {
		s.Console.Printf("%s", console.Printable(outcome.Advice))
	}
	explanation := outcome.Explanation
	if explanation == nil {
		return
	}
	for _, warning := range explanation.Warnings {
		s.Console.Warnf("%s", console.Printable(warning))
	}
	s.Console.Printf("compile cache: %s", explanation.Line())
	s.Record.Update(func(record *result.Run) { record.AddCache(explanation.Use()) })
}
