package compile

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/explain"
	"gpushard/internal/format/ccache"
	"gpushard/internal/format/ninja"
)

// Outcome is what became of a run's compiles.
type Outcome struct {
	// Explanation is nil if the command built nothing, or was stopped.
	Explanation *explain.Explanation
	// Advice is for a command that ran CMake or ninja with no launcher, or with one that cannot work.
	Advice string
}

// Close ends the run, explains its misses, and keeps its fingerprint in the report folder, on this
// host and in the cache. With ctx done it only cleans up. Nothing in it can fail a build.
// A command that failed is never called up to date, since ninja does not log a compile that fails.
func (r *Run) Close(ctx context.Context, failed bool) Outcome {
	defer func() { _ = os.RemoveAll(r.scratch) }()
	r.stopWatching()
	if ctx.Err() != nil {
		r.stopBridge(ctx)
		return Outcome{}
	}
	named := namedFolders(r.options.Dir, r.options.Command)
	folders := slices.Clone(named)
	for _, dir := range slices.Concat(<-r.ninjaFolders, buildFoldersIn(append(folders, r.options.Dir, r.root)...)) {
		folders = appendFolder(folders, dir)
	}
	folders = slices.DeleteFunc(folders, func(dir string) bool {
		return !changedSince(dir, ninja.LogFile, r.since) && !changedSince(dir, ninja.CMakeCacheFile, r.since)
	})

	in := &reader{build: &build{ID: rand.Text()}, secrets: secret.ValuesIn(r.Env), describe: r.describe, results: r.ccacheResults()}
	readAll := true
	for _, dir := range slices.Backward(r.inOrderBuilt(folders)) {
		f := openFolder(dir, r.root, r.options.Env)
		f.since = r.since
		if _, err := in.readFolder(ctx, f); err != nil {
			readAll = false
			r.options.Warn(fmt.Errorf("cannot explain the compiles in %s: %w", f.name, err))
		}
	}
	outcome := Outcome{Advice: r.launcherAdvice(folders, in.build)}
	totals := r.sccacheTotals(in.build)
	r.stopBridge(ctx)
	r.completeSetups(in.build, in.needed)

	m := openMemory(ctx, r.options, r.root, r.cacheFailed.Load())
	defer m.close()
	var explanation explain.Explanation
	var stored []byte
	if len(in.build.Objects) > 0 {
		earlier, against := m.recall(ctx)
		explanation = explainBuild(in.build, earlier, totals)
		explanation.Against = against
		r.warnOfLostCache(&explanation, in.build)
		var err error
		if stored, err = in.build.encode(); err != nil {
			r.options.Warn(fmt.Errorf("cannot keep the build's fingerprint: %w", err))
			stored = nil
		}
	} else if explanation = countOnly(in.results); explanation.Spawns == 0 {
		if explanation.UpToDate = !failed && readAll && r.ranNinjaIn(named) && !r.ranCcache(); !explanation.UpToDate {
			return outcome
		}
	}
	m.remember(ctx, stored, explanation)
	outcome.Explanation = &explanation
	return outcome
}

// inOrderBuilt returns the folders in which ninja ran, the one that it left last at the end.
func (r *Run) inOrderBuilt(folders []string) []string {
	ended := map[string]int64{}
	for _, dir := range folders {
		if info, err := os.Stat(filepath.Join(dir, ninja.LogFile)); err == nil && !info.ModTime().Before(r.since) {
			ended[dir] = info.ModTime().Sub(r.since).Milliseconds()
		}
	}
	return slices.SortedFunc(maps.Keys(ended), func(a, b string) int { return int(ended[a] - ended[b]) })
}

// ranNinjaIn reports whether the command asked for a build of one of the folders.
func (r *Run) ranNinjaIn(named []string) bool {
	words := strings.Fields(strings.Join(r.options.Command, " "))
	return slices.ContainsFunc(named, func(dir string) bool { return exists(dir, ninja.LogFile) }) &&
		slices.ContainsFunc(words, func(word string) bool { return word == "--build" || filepath.Base(word) == "ninja" })
}

// ranCcache is also true after a compile that failed, in a script that went on to succeed.
func (r *Run) ranCcache() bool {
	info, err := os.Stat(r.statsLog)
	return err == nil && info.Size() > r.statsLogStart
}

func (r *Run) ccacheResults() map[string][]ccache.Result {
	log, err := os.Open(r.statsLog)
	if err != nil {
		return nil // ccache did not run
	}
	defer log.Close()
	_, _ = log.Seek(r.statsLogStart, io.SeekStart)
	results, _ := ccache.ReadStatsLog(log) // an object with no result is inferred, with a warning
	maps.DeleteFunc(results, func(source string, _ []ccache.Result) bool {
		return strings.Contains(source, "/CMakeFiles/CMake") || strings.Contains(source, "/Modules/") && strings.Contains(source, "/cmake")
	})
	return results
}

// sccacheTotals returns what sccache counted during the run, or nil if that is not known.
func (r *Run) sccacheTotals(b *build) *ccache.Totals {
	if r.sccache == "" || !slices.ContainsFunc(b.Setups.All, func(s setup) bool { return s.Launcher.Name == sccacheName }) {
		return nil
	}
	totals, err := askSccache(r.Env, r.sccache)
	totals.Hits, totals.Misses = totals.Hits-r.totalsBefore.Hits, totals.Misses-r.totalsBefore.Misses
	if err != nil || totals.Hits < 0 || totals.Misses < 0 || totals.Hits+totals.Misses+len(totals.Refused) == 0 {
		return nil // the server was restarted, or is gone
	}
	return &totals
}

func (r *Run) describe(path string) launcher {
	l := describeLauncher(r.Env, path)
	if slices.Contains(r.bridged, l.Name) {
		l.Remote, l.ReadOnly = r.options.Endpoint.String(), l.ReadOnly || r.options.Endpoint.ReadOnly
	}
	l.Full = l.Name == ccacheName && r.ccache != "" && cleanups(r.Env, r.ccache) > r.cleanupsBefore
	return l
}

// completeSetups adds what is known only when every folder is read and the last upload has ended.
func (r *Run) completeSetups(b *build, needed uint64) {
	b.Setups.index = nil
	for i := range b.Setups.All {
		if l := &b.Setups.All[i].Launcher; l.Name != "" {
			l.Needed, l.Failed = needed, r.cacheFailed.Load()
			l.Full = l.MaxSize > 0 && (l.Full || needed > l.MaxSize)
		}
	}
}

func (r *Run) warnOfLostCache(e *explain.Explanation, b *build) {
	l := b.Setups.All[0].Launcher
	if explain.InCI(r.Env) && e.Against == "" && e.Hits == 0 && l.Name != "" && l.Remote == "" {
		e.Warnings = append(e.Warnings, fmt.Sprintf("%s keeps its entries in %s, which a fresh container does not have. "+
			"Pass --cache URL, or keep that folder between jobs", l.Name, l.Local))
	}
}
