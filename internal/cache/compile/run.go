// Package compile puts ccache or sccache behind a command's CMake builds, and says why their
// compiles missed. docs/compile-cache.md has the reasons.
package compile

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/bridge"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/ccache"
)

// RunVariable marks the processes of a run, so that a run inside it leaves their compiles to it.
const RunVariable = "GPUSHARD_COMPILE_RUN"

// Options describe a run.
type Options struct {
	// Launcher is "ccache", "sccache", or empty for the first of them that is installed.
	Launcher string
	// AnyPath lets checkouts at different paths share entries, which changes __FILE__.
	AnyPath bool
	// Endpoint is nil without a cache beyond the launcher's own.
	Endpoint *store.Endpoint
	Command  []string
	// Dir is the absolute working directory. ReportDir may be empty.
	Dir, ReportDir string
	Env            environ.Env
	// WarnOfCache may be called from any goroutine.
	Warn, WarnOfCache func(error)
}

// Run follows the compiles of one command.
type Run struct {
	// Env is the command's environment.
	Env environ.Env

	options Options
	root    string
	scratch string
	// since comes from the clock that stamps files, which lags the system's.
	since time.Time
	// ccache and sccache are the installed programs. chosen is the launcher that CMake is given.
	ccache, sccache, chosen string
	// gaveLauncher is false where chosen is the user's. withheld says why an installed one was not given.
	gaveLauncher bool
	withheld     string

	bridge *bridge.Bridge
	// bridged has the names of the launchers that use the bridge.
	bridged     []string
	cacheFailed atomic.Bool

	statsLog       string
	statsLogStart  int64
	cleanupsBefore uint64
	totalsBefore   ccache.Totals

	stopWatching func()
	ninjaFolders <-chan []string
}

// Start prepares a command's environment. It fails only for a launcher that was asked for and is
// missing, or with no room for a temporary file. Call Close when the command has ended.
func Start(o Options) (*Run, error) {
	r := &Run{Env: o.Env, options: o, root: checkoutOf(o.Dir), ccache: findProgram(o.Env, ccacheName), sccache: findProgram(o.Env, sccacheName)}
	if err := r.chooseLauncher(); err != nil {
		return nil, err
	}
	var err error
	if r.scratch, err = os.MkdirTemp("", "gpushard-compile-"); err != nil {
		return nil, err
	}
	info, err := os.Stat(r.scratch)
	if err != nil {
		return nil, err
	}
	r.since, r.Env = info.ModTime(), r.Env.With(RunVariable, r.scratch)
	clearReport(o.ReportDir)
	r.prepareCcache()
	r.startBridge()
	r.prepareSccache()
	var watching context.Context
	watching, r.stopWatching = context.WithCancel(context.Background())
	r.ninjaFolders = watchForNinja(watching, RunVariable+"="+r.scratch)
	return r, nil
}

func (r *Run) prepareCcache() {
	r.statsLog = filepath.Join(r.scratch, "ccache.log")
	var config map[string]string
	if r.ccache != "" {
		config, r.cleanupsBefore = askCcache(r.Env, r.ccache), cleanups(r.Env, r.ccache)
	}
	if own := config["stats_log"]; own == "" {
		r.Env = r.Env.With("CCACHE_STATSLOG", r.statsLog)
	} else {
		r.statsLog = own
		if info, err := os.Stat(own); err == nil {
			r.statsLogStart = info.Size()
		}
	}
	if r.options.AnyPath {
		r.Env = r.Env.With("CCACHE_BASEDIR", cmp.Or(config["base_dir"], r.root)).Without("CCACHE_HASHDIR").With("CCACHE_NOHASHDIR", "1")
	}
}

// startBridge serves both launchers, since a configure may name its own.
func (r *Run) startBridge() {
	if r.options.Endpoint == nil || r.ccache == "" && r.sccache == "" {
		return
	}
	var err error
	if r.bridge, err = bridge.Start(*r.options.Endpoint, r.warnOfCache); err != nil {
		r.warnOfCache(err)
		return
	}
	join := func(program string, settings func(string, environ.Env) (environ.Env, error)) {
		if program == "" {
			return
		}
		if env, err := settings(program, r.Env); err == nil {
			r.Env, r.bridged = env, append(r.bridged, filepath.Base(program))
		} else if program == r.chosen {
			r.options.Warn(err)
		}
	}
	join(r.ccache, r.bridge.CcacheEnv)
	join(r.sccache, r.bridge.SccacheEnv)
}

// prepareSccache starts the run's own server, if it has one. Left to the first compiles, each would start
// one on the private socket, and the last would have only some of the counts. The user's server is left alone.
func (r *Run) prepareSccache() {
	if slices.Contains(r.bridged, sccacheName) {
		const idleSeconds = "3600" // its counts must outlast the tests that follow the build
		_, _ = ask(r.Env.With("SCCACHE_IDLE_TIMEOUT", idleSeconds), r.sccache, "--start-server")
	} else if r.sccache != "" {
		r.totalsBefore, _ = askSccache(r.Env, r.sccache)
	}
}

func (r *Run) warnOfCache(err error) {
	r.cacheFailed.Store(true)
	r.options.WarnOfCache(err)
}

// stopBridge waits for the last uploads, unless ctx is done.
func (r *Run) stopBridge(ctx context.Context) {
	if r.bridge != nil {
		r.bridge.Close(ctx)
	}
}
