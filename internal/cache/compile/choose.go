package compile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"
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
	} else if program := cmp.Or(r.ccache, r.sccache); program != "" {
		if r.withheld = r.whyUnsafe(program); r.withheld == "" {
			r.chosen = program
		}
	}
	if r.chosen == "" {
		return nil
	}
	r.gaveLauncher = true
	for _, name := range launcherVariables {
		r.Env = r.Env.With(name, r.chosen)
	}
	// With remote storage, sccache would serve an object whose debug information names another checkout.
	if r.chosen == r.sccache && !r.options.AnyPath && !r.Env.Has(sccacheSalt) {
		r.Env = r.Env.With(sccacheSalt, r.root)
	}
	return nil
}

// whyUnsafe says how a launcher could fail a build that works without it, or returns "".
func (r *Run) whyUnsafe(program string) string {
	name, variable := filepath.Base(program), "CCACHE_DIR"
	if name == sccacheName {
		variable = "SCCACHE_DIR"
	}
	l := describeLauncher(r.Env, program)
	if name == ccacheName && l.Local == "" {
		return "`ccache --show-config` fails; run it to see why"
	}
	if l.Local != "" && !l.ReadOnly {
		if err := cmp.Or(os.MkdirAll(l.Local, 0o777), unix.Access(l.Local, unix.W_OK)); err != nil {
			return fmt.Sprintf("%s cannot write to %s (%v); set %s to a folder that it can", name, l.Local, err, variable)
		}
	}
	if compiler := r.compilerThatIsSccache(); compiler != "" {
		return fmt.Sprintf("%s already runs sccache; if the build uses another compiler, pass --compile-cache=%s", compiler, name)
	}
	if r.sccache != "" {
		if file := fileThatStartsSccache(r.root); file != "" {
			return fmt.Sprintf("%s may start sccache with RULE_LAUNCH_COMPILE; if it does not, pass --compile-cache=%s", file, name)
		}
	}
	return ""
}

// compilerThatIsSccache finds CC="sccache gcc", in the environment or the command, or a cc that is a link to sccache.
func (r *Run) compilerThatIsSccache() string {
	assignment := regexp.MustCompile(`\b(CC|CXX|CUDACXX|HIPCXX)=["']?\S*\bsccache\s`)
	for _, text := range slices.Concat(r.options.Command, r.Env) {
		if match := assignment.FindStringSubmatch(text); match != nil {
			return match[1]
		}
	}
	for _, compiler := range []string{cmp.Or(r.Env.Get("CC"), "cc"), cmp.Or(r.Env.Get("CXX"), "c++")} {
		if filepath.Base(launcherBehind(findProgram(r.Env, compiler))) == sccacheName {
			return compiler
		}
	}
	return ""
}

// launcherAdvice is for a command that configured or built the folders.
func (r *Run) launcherAdvice(folders []string, b *build) string {
	for _, dir := range folders {
		if r.gaveLauncher && startsSccacheBefore(dir, r.chosen) {
			return "the project starts sccache itself, which cannot run a second launcher; " +
				"set CMAKE_CXX_COMPILER_LAUNCHER= (empty), and configure with --fresh"
		}
	}
	switch {
	case len(folders) == 0 || r.chosen != "" || slices.ContainsFunc(b.Setups.All, func(s setup) bool { return s.Launcher.Name != "" }):
		return ""
	case r.withheld != "":
		return "CMake was given no compile cache, because " + r.withheld
	case r.ccache == "" && r.sccache == "":
		return "to cache the compiles, " + howToInstall
	}
	return ""
}
