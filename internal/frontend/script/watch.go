package script

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// watchInterval is less than any runner takes to start a test on a GPU.
const watchInterval = 50 * time.Millisecond

// pythonRunners maps the names of scripts and modules to their tools.
var pythonRunners = map[string]string{
	"pytest": "pytest", "pytest-3": "pytest", "py.test": "pytest", "py.test-3": "pytest",
	"lit": "lit", "lit.py": "lit", "llvm-lit": "lit", "llvm-lit.py": "lit",
}

// watch looks through the command's processes for runners that got past the takeover, and says so.
func (t *takeover) watch(ctx context.Context, root int, ctestRunsTests func([]string) bool) {
	reported := map[int]bool{}
	for ticks := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		proc.Walk(root, func(p proc.Running) (descend bool) {
			tool, missed := t.classify(p, ctestRunsTests)
			if missed != "" && !reported[p.PID] {
				reported[p.PID] = true
				t.Record.AddCommand(result.Command{Tool: tool, Args: p.Args, Dir: p.Dir(), Missed: missed})
				t.Console.Warnf("`%.200s` could not be taken over, so no test of it has a GPU lease or is in the report: %s",
					console.Printable(strings.Join(secret.ValuesIn(p.Args).Args(p.Args), " ")), missed)
			}
			return tool == "" // what a runner starts is that runner's business
		})
	}
}

// classify returns the runner that a process is, if any, and why it was not taken over, if it was not.
func (t *takeover) classify(p proc.Running, ctestRunsTests func([]string) bool) (tool, missed string) {
	const pastPath = "it was started by its path or from another PATH"
	switch name := filepath.Base(p.Args[0]); {
	case name == "gpushard" && len(p.Args) > 1 && p.Args[1] == "exec":
	case name == "gpushard" || name == "litshim" || strings.HasPrefix(name, "bazel("): // the last is Bazel's server
		return name, ""
	case name == "ctest" && ctestRunsTests(p.Args[1:]):
		return "ctest", pastPath + "; call it as 'gpushard ctest --ctest PATH'"
	case isBazel(name) && bazelBuilds(p.Args[1:]):
		return "bazel", pastPath + ", and gpushard's changes to PATH may have entered its cache keys; call it as 'gpushard bazel --bazel PATH'"
	case strings.HasPrefix(name, "python"):
		return t.classifyPython(p)
	}
	return "", ""
}

func (t *takeover) classifyPython(p proc.Running) (tool, missed string) {
	args, flags := p.Args[1:], ""
	for len(args) > 1 && strings.HasPrefix(args[0], "-") && args[0] != "-c" {
		if module, joined := strings.CutPrefix(args[0], "-m"); joined && module != "" {
			args = append([]string{module}, args[1:]...)
			break
		} else if args[0] == "-W" || args[0] == "-X" {
			args = args[1:]
		} else if len(args[0]) > 1 && !strings.ContainsAny(args[0][1:2], "WX") {
			flags += args[0]
		}
		args = args[1:]
	}
	if len(args) == 0 {
		return "", ""
	}
	tool = pythonRunners[filepath.Base(args[0])]
	if at := slices.Index(args, "-m"); tool == "" && at > 0 && at+1 < len(args) { // as in 'coverage run -m pytest'
		tool = pythonRunners[args[at+1]]
	}
	if tool == "" || slices.ContainsFunc(args, func(arg string) bool {
		return slices.Contains([]string{"--version", "--help", "--co", "--collect-only"}, arg)
	}) {
		return tool, ""
	}
	if strings.ContainsAny(flags, "IES") {
		return tool, "Python's -I, -E and -S keep gpushard's hook out; drop that flag"
	}
	if env, ok := p.Env(); ok && !slices.Contains(strings.Split(env.Get("PYTHONPATH"), ":"), t.hook.Dir) {
		return tool, "PYTHONPATH was replaced; add to it, as in PYTHONPATH=DIR:$PYTHONPATH"
	}
	return tool, ""
}
