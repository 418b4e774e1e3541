package compile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/ninja"
)

// The markers stand for a project's two folders, so that a file is the same one in every checkout.
// They look like paths, since masking hides what does not.
const (
	sourceMarker = "/_source_"
	buildMarker  = "/_build_"
)

// folder is a ninja build folder.
type folder struct {
	// name is the folder as users know it. dir and source are absolute.
	name, dir, source string
	cmake             map[string]string
	env               environ.Env
	// since is when the run began, or zero outside a run.
	since time.Time
}

func openFolder(dir, root string, env environ.Env) *folder {
	text, _ := os.ReadFile(filepath.Join(dir, ninja.CMakeCacheFile)) // other generators write ninja files too
	f := &folder{name: dir, cmake: ninja.ReadCMakeCache(string(text)), env: env}
	if relative, err := filepath.Rel(root, dir); err == nil && filepath.IsLocal(relative) {
		f.name = relative
	}
	// Commands have the folder as CMake spells it, which may be through a link.
	if f.dir = dir; sameFile(dir, f.cmake["CMAKE_CACHEFILE_DIR"]) {
		f.dir = f.cmake["CMAKE_CACHEFILE_DIR"]
	}
	// The project may be a part of the checkout, as llvm/ is, and read files from the rest.
	if f.source = cmp.Or(f.cmake["CMAKE_HOME_DIRECTORY"], root); root != "/" && strings.HasPrefix(f.source, root+"/") {
		f.source = root
	}
	return f
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// mark replaces the two folders in a text by their markers, the inner one first.
func (f *folder) mark(text string) string {
	if len(f.dir) > len(f.source) {
		return replaceFolder(replaceFolder(text, f.dir, buildMarker), f.source, sourceMarker)
	}
	return replaceFolder(replaceFolder(text, f.source, sourceMarker), f.dir, buildMarker)
}

// replaceFolder takes /src for a folder in -I/src/lib, but not in /src2 or /usr/src.
func replaceFolder(text, dir, marker string) string {
	for from := 0; len(dir) > 1; {
		at := strings.Index(text[from:], dir)
		if at < 0 {
			break
		}
		before, after := text[:from+at], text[from+at+len(dir):]
		word := before[strings.LastIndexAny(before, ` ="',:;`)+1:]
		if from += at + 1; !strings.Contains(word, "/") && (after == "" || strings.ContainsAny(after[:1], "/ =\"',:;\n")) {
			text, from = before+marker+after, len(before)+len(marker)
		}
	}
	return text
}

// isOurs reports whether a marked text names something in the project's two folders.
func isOurs(marked string) bool {
	return strings.Contains(marked, sourceMarker) || strings.Contains(marked, buildMarker)
}

// shown spells a marked text from the top of the checkout.
func shown(marked, folderName string) string {
	return strings.NewReplacer(sourceMarker+"/", "", sourceMarker, ".", buildMarker, folderName).Replace(marked)
}

func (f *folder) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(f.dir, path)
}

// log returns nothing for a folder that was never built.
func (f *folder) log() (map[string]ninja.Built, error) {
	log, err := os.Open(filepath.Join(f.dir, ninja.LogFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer log.Close()
	return ninja.ReadLog(log)
}

func (f *folder) deps(wanted func(output string) bool) (ninja.Deps, error) {
	deps, err := os.Open(filepath.Join(f.dir, ninja.DepsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return ninja.Deps{}, nil
	} else if err != nil {
		return ninja.Deps{}, err
	}
	defer deps.Close()
	return ninja.ReadDeps(deps, wanted)
}

// commands asks ninja for the folder's commands, which builds nothing.
func (f *folder) commands(ctx context.Context, each func(ninja.Command)) error {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, cmp.Or(findProgram(f.env, "ninja"), f.cmake["CMAKE_MAKE_PROGRAM"], "ninja"), "-t", "compdb", "-x")
	command.Dir, command.Env, command.Stderr = f.dir, f.env, &stderr
	listing, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return err
	}
	readErr := ninja.ReadCommands(listing, each)
	_, _ = io.Copy(io.Discard, listing)
	if err := command.Wait(); err != nil {
		return fmt.Errorf("ninja -t compdb: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return readErr
}

// commandLine is a compile's command, taken apart.
type commandLine struct {
	// launcher is the path of ccache or sccache, or empty. wrapped is set for a launcher of any kind.
	launcher, compiler string
	wrapped            bool
	args               []string
}

// parseCompile reports false for a command that compiles nothing.
func parseCompile(command ninja.Command) (line commandLine, ok bool) {
	words := command.Words()
	end := slices.Index(words, "-c")
	if end < 1 || !slices.Contains(words, "-o") || words[0] == "cd" || words[0] == ":" { // as CMake starts custom commands and links
		return line, false
	}
	start := slices.IndexFunc(words[:end], func(word string) bool { return isLauncher(filepath.Base(word)) })
	if start >= 0 {
		line.launcher = words[start]
	}
	start = max(start, 0)
	flags := start + slices.IndexFunc(words[start:], func(word string) bool { return strings.HasPrefix(word, "-") })
	if flags == 0 {
		return line, false
	}
	line.compiler, line.args, line.wrapped = words[flags-1], words[flags:], flags > 1
	return line, true
}
