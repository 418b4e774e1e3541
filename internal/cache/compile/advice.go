package compile

import (
	"fmt"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/explain"
)

// reason is finer than explain.Kind: each has its own wording and fix.
type reason int

const (
	noLauncher reason = iota
	launcherDisabled
	cacheFailed
	settingChanged
	settingAdopted
	localeChanged
	checkoutMoved
	layoutChanged
	outsidePathMoved
	pathInDefinition
	pathInFile
	flagChanged
	flagEdited
	argsReordered
	compilerChanged
	compilerReinstalled
	launcherChanged
	systemHeaderChanged
	stampedFile
	stampedFlag
	clockMacro
	flagRefused
	precompiledHeader
	otherRefusal
	launcherAdopted
	nowCacheable
	cacheAdopted
	otherCache
	uploadsOff
	uploadsFailed
	capTooSmall
	evicted
	edited
	generatedChanged
	headerAdded
	newObject
	firstBuild
	reasonCount
)

const (
	anyPathSetting = "compile-cache-any-path"

	nothingToFix = "Nothing to fix."
	hitsNextTime = "Nothing to fix: the next build like this one will hit."
	unchanged    = "Nothing in these compiles differs. "
	probeCache   = "`gpushard cache probe URL` tests the server."
	samePath     = "Check out and build at the same path in every job."
	anyPathFix   = "Put `" + anyPathSetting + " = true` in gpushard.toml, which makes __FILE__ and the paths in debug information relative; " +
		"or check out and build at the same path in every job."
	stampFix = "Give it a fixed value in CI tests, or move it into one small source file that declares it for the rest."
	clockFix = "Set SOURCE_DATE_EPOCH=0 for the build (GCC 7 and Clang 16 or later), or remove the macro."
)

// reasons has each one's wording. A miss is waste if it could have been a hit, which honest work and
// the one round of misses after a fix could not.
var reasons = [reasonCount]struct {
	kind        explain.Kind
	waste       bool
	detail, fix string
}{
	noLauncher: {
		explain.NoCache, true, "These compiles ran without ccache or sccache. CMake takes its launcher at a folder's first configure.",
		"Run the configure under `gpushard exec` too, in a new build folder or with `cmake --fresh`. If it is missing, " + howToInstall + ".",
	},
	launcherDisabled: {explain.NoCache, true, "It was told not to use its cache.", "Unset CCACHE_DISABLE and CCACHE_RECACHE, and the same in ccache.conf."},
	cacheFailed:      {explain.CacheError, true, unchanged + "The cache failed during this build.", probeCache},
	settingChanged:   {explain.Env, true, "This setting shapes every key, and differs between the builds.", "Give every job the same value."},
	settingAdopted:   {explain.Env, false, "This build has taken up the setting, which changes the keys once.", hitsNextTime + " Give every job the same value."},
	localeChanged: {
		explain.Env, true, "ccache keys on the locale, because it keeps the compiler's warnings.",
		"Give every job the same LANG and LC_ variables, or set CCACHE_SLOPPINESS=locale.",
	},
	checkoutMoved: {explain.AbsolutePath, true, "The commands or the debug information hold this path, which differs between the builds.", anyPathFix},
	layoutChanged: {
		explain.AbsolutePath, true, "Paths are relative to the build folder, and the way from there to the sources differs.",
		"Keep the build folder at one place inside the checkout.",
	},
	outsidePathMoved: {
		explain.AbsolutePath, true, "A command holds a path outside the project that differs between the builds.",
		"Install that dependency at the same path in every job.",
	},
	pathInDefinition: {explain.AbsolutePath, true, "This macro holds the checkout's path, which no setting rewrites.", "Make its value relative. Or: " + samePath},
	pathInFile:       {explain.AbsolutePath, true, "This generated file holds the checkout's path, which no setting rewrites.", "Make that path relative. Or: " + samePath},
	flagChanged: {
		explain.Args, true, "The compiler's options differ.",
		"Nothing to fix if the change was meant. Otherwise give both builds the same CMake options, CFLAGS and CXXFLAGS.",
	},
	flagEdited:      {explain.Args, false, "The compiler's options differ, and the project's CMake files were edited.", nothingToFix},
	argsReordered:   {explain.Args, true, "The same arguments come in another order.", "Pass options in one order, and sort any list that a script generates."},
	compilerChanged: {explain.Toolchain, true, "The compiler differs.", "Nothing to fix after an upgrade. Otherwise give every job the same compiler, such as by one pinned image."},
	compilerReinstalled: {
		explain.Toolchain, true, "The compiler has the same content but a new modification time, which is how ccache knows it.",
		"Set CCACHE_COMPILERCHECK=content, unless this program is a wrapper or a front for libraries that change without it.",
	},
	launcherChanged:     {explain.Toolchain, true, "The launcher differs, and each release may have its own keys.", "Give every job the same release of one launcher."},
	systemHeaderChanged: {explain.Toolchain, true, "This header from outside the project differs.", "Nothing to fix after an upgrade. Otherwise pin the image and its packages."},
	stampedFile:         {explain.Stamp, true, "This generated file differs only in a date or a commit.", stampFix},
	stampedFlag:         {explain.Stamp, true, "This macro holds a date or a commit.", stampFix},
	clockMacro:          {explain.Stamp, true, "This file uses a macro that holds the time of the compile.", clockFix},
	flagRefused:         {explain.Uncacheable, true, "The launcher does not cache a compile with this flag.", "Remove the flag from CI builds."},
	precompiledHeader: {
		explain.Uncacheable, true, "ccache does not cache these with its default settings.",
		"Configure with -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON, or set CCACHE_SLOPPINESS=pch_defines,time_macros.",
	},
	otherRefusal:     {explain.Uncacheable, true, "ccache gave this reason for not caching them.", "Compile one of them with CCACHE_LOGFILE=/dev/stderr to see its details."},
	launcherAdopted:  {explain.NotUploaded, false, "The earlier build had no launcher.", hitsNextTime},
	nowCacheable:     {explain.NotUploaded, false, "These could not be cached in the earlier build, and now can.", hitsNextTime},
	cacheAdopted:     {explain.NotUploaded, false, unchanged + "The earlier build did not use this cache.", hitsNextTime},
	otherCache:       {explain.NotUploaded, true, unchanged + "The earlier build used another cache.", "Give every job the same --cache."},
	uploadsOff:       {explain.NotUploaded, true, unchanged + "The earlier build only read the cache.", "Let one trusted job, such as the main branch's, write to it."},
	uploadsFailed:    {explain.NotUploaded, true, unchanged + "The cache failed during the earlier build.", probeCache},
	capTooSmall:      {kind: explain.Evicted, waste: true},
	evicted:          {explain.Evicted, true, unchanged + "The cache no longer has them.", "Give the cache more room or longer retention, and see that no job clears it."},
	edited:           {explain.Source, false, "The file changed.", nothingToFix},
	generatedChanged: {explain.Source, false, "This generated file changed.", "Nothing to fix if what makes it was edited. Otherwise make its generator's output the same each time."},
	headerAdded:      {explain.Source, false, "These compiles now read this file.", nothingToFix},
	newObject:        {explain.New, false, "The earlier build did not compile it.", nothingToFix},
	firstBuild:       {explain.New, false, "There is no earlier build to compare with.", hitsNextTime},
}

func (f finding) advice() (detail, fix string) {
	l := f.now.Launcher
	switch {
	case f.reason == capTooSmall:
		if !l.Full {
			l = f.before.Launcher
		}
		return fmt.Sprintf("%s%s dropped entries to stay under its cap of %s.", unchanged, l.Name, console.Size(l.MaxSize)), l.raiseCap()
	case f.reason == checkoutMoved && l.Name == sccacheName:
		return reasons[f.reason].detail, samePath + " Or use ccache, with `" + anyPathSetting + " = true`."
	}
	return reasons[f.reason].detail, reasons[f.reason].fix
}

// raiseCap asks for room for several builds, since branches and configurations share the cache.
func (l launcher) raiseCap() string {
	const builds, gigabyte = 4, 1_000_000_000
	variable, restart := "CCACHE_MAXSIZE", ""
	if l.Name == sccacheName {
		variable, restart = "SCCACHE_CACHE_SIZE", ", and restart its server"
	}
	return fmt.Sprintf("Set %s=%dG%s.", variable, max(builds*l.Needed, 2*l.MaxSize)/gigabyte+1, restart)
}
