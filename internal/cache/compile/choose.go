package compile

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sccacheSalt is a variable that sccache adds to its keys.
const sccacheSalt = "SCCACHE_C_CUSTOM_CACHE_BUSTER"

// chooseLauncher names a launcher to CMake, unless the user or the project has one.
func (r *Run) chooseLauncher() error {
	if i := slices.IndexFunc(launcherVariables, r.Env.Has); i >= 0 {
		switch r.chosen = findProgram(r.Env, r.Env.Get(launcherVariables[i])); filepath.Base(r.chosen) {
		case ccacheName:
			r.ccache = r.chosen
		case sccacheName:
			r.sccache = r.chosen
		}
		return nil
	}
	if name := r.options.Launcher; name != "" {
		if r.chosen = findProgram(r.Env, name); r.chosen == "" {
			return fmt.Errorf("--compile-cache is %s, which is not on PATH; install it, or choose auto or off", name)
		}
	} else if r.sccache == "" || !startsSccacheItself(r.root) {
		r.chosen = cmp.Or(r.ccache, r.sccache)
	}
	if r.chosen == "" {
		return nil
	}
	for _, name := range launcherVariables {
		r.Env = r.Env.With(name, r.chosen)
	}
	// With remote storage, sccache would serve an object whose debug information names another checkout.
	if r.chosen == r.sccache && !r.options.AnyPath && !r.Env.Has(sccacheSalt) {
		r.Env = r.Env.With(sccacheSalt, r.root)
	}
	return nil
}

// startsSccacheItself reports whether a project may put sccache before its compiles with
// RULE_LAUNCH_COMPILE. CMake would put our launcher after that, and sccache refuses it as a compiler.
func startsSccacheItself(root string) bool {
	for _, pattern := range []string{"CMakeLists.txt", "*/CMakeLists.txt", "*/*.cmake", "*/*/*.cmake", "*/src/CMakeLists.txt"} {
		paths, _ := fs.Glob(os.DirFS(root), pattern)
		for _, path := range paths {
			text, _ := os.ReadFile(filepath.Join(root, path))
			var launches, namesSccache bool
			for line := range strings.Lines(string(text)) {
				code, _, _ := strings.Cut(line, "#")
				launches, namesSccache = launches || strings.Contains(code, "RULE_LAUNCH_COMPILE"), namesSccache || strings.Contains(code, sccacheName)
			}
			if launches && namesSccache {
				return true
			}
		}
	}
	return false
}
