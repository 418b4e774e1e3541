package compile

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/ccache"
	"gpushard/internal/format/ninja"
)

// reader fills a build from its folders.
type reader struct {
	build   *build
	secrets secret.Values
	// describe returns the launcher at a path, or the lack of one.
	describe func(path string) launcher
	// results has ccache's, by source.
	results map[string][]ccache.Result
	// needed estimates the room that the objects take in a cache.
	needed uint64
}

// compiled is an object, with what only its folder knows.
type compiled struct {
	object
	source string
	line   commandLine
	order  int
}

// readFolder adds the objects that ninja compiled since the run began or, outside a run, all that it can compile.
func (r *reader) readFolder(ctx context.Context, f *folder) ([]compiled, error) {
	log, err := f.log()
	if err != nil {
		return nil, err
	}
	wanted := func(output string) bool { return !log[output].At.Before(f.since) }
	var objects []compiled
	pack := r.argsPacker(f)
	err = f.commands(ctx, func(command ninja.Command) {
		if !wanted(command.Output) {
			return
		}
		if line, ok := parseCompile(command); ok {
			built, args := log[command.Output], pack(line.args)
			// Slices of the command would keep all of it in memory.
			line.args, line.compiler, line.launcher = nil, strings.Clone(line.compiler), strings.Clone(line.launcher)
			objects = append(objects, compiled{
				object{Output: command.Output, Args: args, Millis: built.Took.Milliseconds()}, f.absolute(command.Source), line, built.Line,
			})
		}
	})
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	slices.SortStableFunc(objects, func(a, b compiled) int { return cmp.Compare(a.order, b.order) })
	deps, err := f.deps(wanted)
	if err != nil {
		return nil, err
	}
	r.addInputs(f, objects, deps)
	r.addResults(f, objects)
	r.addSetups(f, objects)
	for _, o := range objects {
		r.build.Objects = append(r.build.Objects, o.object)
		r.needed += roomFor(f.absolute(o.Output))
	}
	return objects, nil
}

// roomFor estimates what an object takes in a cache: a third of its size, as both launchers compress
// it, and a block each for its entry's last part and for the list of its headers.
func roomFor(path string) uint64 {
	const compression, block = 3, 4096
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return uint64(info.Size())/compression + 2*block
}

func (r *reader) argsPacker(f *folder) func([]string) list {
	known := map[[2]string]int{}
	var indices []int
	return func(args []string) list {
		indices = indices[:0]
		before := ""
		for _, arg := range args {
			// The names of the outputs are in no key.
			if before != "-o" && before != "-MT" && before != "-MF" {
				index, seen := known[[2]string{before, arg}]
				if !seen {
					index = r.build.Words.add(r.word(before, f.mark(arg)))
					known[[2]string{strings.Clone(before), strings.Clone(arg)}] = index
				}
				indices = append(indices, index)
			}
			before = arg
		}
		return pack(indices)
	}
}

// word hides a secret by its hash, so that a change in it still shows.
func (r *reader) word(before, marked string) word {
	w := word{Text: strings.Clone(fingerprint.MaskWord(before, marked))}
	if r.secrets.Hide(w.Text) != w.Text && !strings.Contains(w.Text, fingerprint.HiddenPrefix) {
		w.Text = fingerprint.Hide(marked)
	}
	if strings.HasPrefix(marked, "-D") && strings.Contains(marked, "=") {
		_, w.Stamp = stampIn(marked)
	}
	return w
}

func (r *reader) addInputs(f *folder, objects []compiled, deps ninja.Deps) {
	read := func(path string) int { return r.build.Files.add(f.readFile(f.absolute(path))) }
	known := make([]int, len(deps.Paths)) // 1 more than the file's index, or 0
	var indices []int
	for i := range objects {
		o := &objects[i]
		indices = indices[:0]
		for _, path := range deps.Inputs[o.Output] {
			if known[path] == 0 {
				known[path] = read(deps.Paths[path]) + 1
			}
			indices = append(indices, known[path]-1)
		}
		if len(indices) == 0 {
			indices = append(indices, read(o.source))
		}
		o.Inputs = pack(indices)
	}
}

// addResults gives each object ccache's result. ccache names only the source, so where one source
// makes several objects they are paired by order: both it and ninja log a compile as it ends.
func (r *reader) addResults(f *folder, objects []compiled) {
	spellings := map[string]string{}
	for source := range r.results {
		spellings[f.absolute(source)] = source
	}
	for i := range slices.Backward(objects) {
		o := &objects[i]
		if source := spellings[o.source]; len(r.results[source]) > 0 && filepath.Base(o.line.launcher) != sccacheName {
			last := len(r.results[source]) - 1
			o.Result, r.results[source] = r.results[source][last], r.results[source][:last]
			// A script, or a link with the compiler's name, may be what calls ccache.
			o.line.launcher = cmp.Or(o.line.launcher, ccacheName)
		}
	}
}

func (r *reader) addSetups(f *folder, objects []compiled) {
	known, configured := map[[2]string]int{}, f.configuration()
	for i := range objects {
		line := objects[i].line
		index, seen := known[[2]string{line.launcher, line.compiler}]
		if !seen {
			index = r.build.Setups.add(setup{
				Folder: f.name, Source: f.source, Build: f.dir, Day: f.since.Format(time.DateOnly), Configuration: configured,
				Compiler: f.describeCompiler(line.compiler), Launcher: r.describe(cmp.Or(line.launcher, launcherBehind(line.compiler))),
			})
			known[[2]string{line.launcher, line.compiler}] = index
		}
		objects[i].Setup = index
	}
}

func (f *folder) describeCompiler(name string) compiler {
	path := findProgram(f.env, name)
	if strings.Contains(name, "/") {
		path = f.absolute(name)
	}
	info, err := os.Stat(path)
	if err != nil || f.since.IsZero() {
		return compiler{Path: f.mark(name)}
	}
	version, _ := ask(f.env, path, "--version") // it only makes the advice clearer
	version, _, _ = strings.Cut(version, "\n")
	return compiler{Path: f.mark(name), Version: version, Hash: hashFile(path), Modified: info.ModTime().UnixNano()}
}
