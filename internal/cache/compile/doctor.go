package compile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/cache/doctor"
	"gpushard/internal/format/ninja"
)

// FoldersToExamine returns the CMake build folder that dir is, or else those directly in it.
func FoldersToExamine(dir string) (folders []string, isOne bool) {
	if exists(dir, ninja.CMakeCacheFile) {
		return []string{dir}, true
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if inner := filepath.Join(dir, entry.Name()); exists(inner, ninja.CMakeCacheFile) {
			folders = append(folders, inner)
		}
	}
	return folders, false
}

// Examine finds what keeps CMake build folders from hitting a cache, and builds nothing. anyPath is the setting.
func Examine(ctx context.Context, folders []string, env environ.Env, anyPath bool) (doctor.Report, error) {
	report := doctor.NewReport()
	for _, dir := range folders {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return report, err
		}
		e := examination{folder: openFolder(absolute, checkoutOf(absolute), env), given: dir, report: &report, anyPath: anyPath}
		if source := e.cmake["CMAKE_HOME_DIRECTORY"]; source != "" {
			e.source = checkoutOf(source)
		}
		if err := e.run(ctx); err != nil {
			return report, fmt.Errorf("%s: %w", dir, err)
		}
		report.Checked = append(report.Checked, dir)
	}
	report.Findings = doctor.Grouped(report.Findings)
	return report, nil
}

type examination struct {
	*folder
	// given is the folder as the user spelled it.
	given   string
	anyPath bool
	report  *doctor.Report
}

func (e *examination) add(kind, severity, file, message, fix string) {
	e.report.Findings = append(e.report.Findings, doctor.Finding{Kind: kind, Severity: severity, File: file, Message: message, Fix: fix})
}

func (e *examination) inFolder(name string) string { return filepath.Join(e.given, name) }

func (e *examination) run(ctx context.Context) error {
	if !exists(e.dir, ninja.BuildFile) {
		if !slices.ContainsFunc(launcherVariables, func(name string) bool { return e.cmake[name] != "" }) {
			e.reportNoLauncher("this build folder has")
		}
		e.report.Notes = append(e.report.Notes, e.given+": only the launcher was checked; the rest needs `cmake -G Ninja`")
		return nil
	}
	in := &reader{
		build: &build{}, secrets: secret.ValuesIn(e.env),
		describe: func(path string) launcher { return describeLauncher(e.env, path) },
	}
	objects, err := in.readFolder(ctx, e.folder)
	if err != nil {
		return err
	}
	if in.needed == 0 {
		e.report.Notes = append(e.report.Notes, e.given+": nothing is built yet, so the size cap and the headers were not checked")
	}
	bare := slices.DeleteFunc(slices.Clone(objects), func(o compiled) bool { return o.line.wrapped || launcherBehind(o.line.compiler) != "" })
	if len(bare) > 0 {
		e.reportNoLauncher(fmt.Sprintf("%d of %s have", len(bare), console.Count(len(objects), "compile")))
	}
	var l launcher
	for _, s := range in.build.Setups.All {
		if s.Launcher.Name != "" {
			l = s.Launcher
		}
	}
	if l.Needed = in.needed; l.MaxSize > 0 && l.Needed > l.MaxSize {
		e.add(doctor.KindEvicted, doctor.Warning, e.inFolder(ninja.CMakeCacheFile), fmt.Sprintf("%s's cap is %s, and this build takes about %s of it",
			l.Name, console.Size(l.MaxSize), console.Size(l.Needed)), l.raiseCap())
	}
	e.checkWords(in.build, l)
	e.checkFiles(in.build)
	return nil
}

func (e *examination) reportNoLauncher(subject string) {
	fix := "Configure under `gpushard exec`, in a new build folder or with `cmake --fresh`."
	if findProgram(e.env, ccacheName) == "" && findProgram(e.env, sccacheName) == "" {
		fix += " First " + howToInstall + "."
	}
	e.add(doctor.KindNoCache, doctor.Error, e.inFolder(ninja.CMakeCacheFile), subject+" no compiler launcher, so nothing is cached", fix)
}

func (e *examination) checkWords(b *build, l launcher) {
	commands, relative := e.inFolder(ninja.BuildFile), l.RelativePaths || e.anyPath && l.Name != sccacheName
	holdsPath := false
	for _, w := range b.Words.All {
		switch option := optionOf(w.Text); {
		case w.Stamp:
			e.add(doctor.KindStamp, doctor.Warning, commands, option+" holds a date or a commit, so what uses it misses whenever that changes", stampFix)
		case isOurs(w.Text) && strings.HasPrefix(w.Text, "-D") && relative:
			e.add(doctor.KindAbsolutePath, doctor.Info, commands, option+" holds the checkout's path, which no setting rewrites", reasons[pathInDefinition].fix)
		case isOurs(w.Text):
			holdsPath = true
		case strings.HasPrefix(strings.TrimLeft(w.Text, "-"), "save-temps"):
			e.add(doctor.KindUncacheable, doctor.Warning, commands, "compiles with "+w.Text+" are never cached", reasons[flagRefused].fix)
		}
	}
	if holdsPath && !relative {
		_, fix := finding{reason: checkoutMoved, now: &setup{Launcher: l}}.advice()
		e.add(doctor.KindAbsolutePath, doctor.Info, commands, "the keys hold the path "+e.source+", so a checkout at another path misses everything", fix)
	}
}

// isWrittenByTheBuild leaves out the sources that FetchContent unpacks into the build folder.
func isWrittenByTheBuild(marked string) bool {
	return strings.HasPrefix(marked, buildMarker) && !strings.Contains(marked, "-src/")
}

// checkFiles passes over a stamp in a file that only one object reads, since that is the fix.
func (e *examination) checkFiles(b *build) {
	readers := make([]int, len(b.Files.All))
	for _, o := range b.Objects {
		for index := range o.Inputs.all() {
			readers[index]++
		}
	}
	for i, f := range b.Files.All {
		path, count := shown(f.Path, e.given), console.Count(readers[i], "object")
		severity := doctor.Warning
		if readers[i] == 1 {
			severity = doctor.Info
		}
		switch {
		case f.Stamps != 0 && readers[i] > 1 && isWrittenByTheBuild(f.Path):
			e.add(doctor.KindStamp, severity, path, "this generated file holds a date or a commit, and is read for "+count, stampFix)
		case f.Clock != "" && !e.env.Has("SOURCE_DATE_EPOCH"):
			e.add(doctor.KindStamp, severity, path, "this file uses "+f.Clock+", and is read for "+count, clockFix)
		case f.HoldsFolder:
			e.add(doctor.KindAbsolutePath, doctor.Info, path, "this generated file holds the checkout's path, and is read for "+count, reasons[pathInFile].fix)
		}
	}
}
