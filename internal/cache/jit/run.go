// Package jit lets the workers of a run share the caches of JIT compilers, and carries those
// caches from one container to the next.
//
// Each cache's folder is named by the hardware class and by a digest of its compiler's files. The
// naming is done in Python (gpushard_hooks/jit.py), which alone knows what an import would find:
// once as the run starts, and again in each process that imports a compiler.
package jit

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

const (
	// RunVariable holds the run's folder, so that a gpushard inside the run joins it.
	RunVariable = "GPUSHARD_JIT_RUN"

	formatVersion = 1

	// These are in a run's folder. The hook finds that folder from its own path.
	runFile    = "run.json"
	hookFolder = "python"
	// usedFolder has an empty file for each cache folder that an import chose.
	usedFolder = "used"
	// unkeyedFolder serves a compiler that could not be identified, for this run alone.
	unkeyedFolder = "unkeyed"
)

// cacheVariables returns, for each cache, the variables that name its folder.
func cacheVariables() map[string][]string {
	return map[string][]string{
		"jax":      {"JAX_COMPILATION_CACHE_DIR"},
		"triton":   {"TRITON_CACHE_DIR"},
		"inductor": {"TORCHINDUCTOR_CACHE_DIR"},
		"miopen":   {"MIOPEN_CUSTOM_CACHE_DIR", "MIOPEN_USER_DB_PATH"},
	}
}

// Run is what every process of a run needs to know. It is kept in the run's folder.
type Run struct {
	FormatVersion int `json:"format_version"`
	// Dir is the run's own folder. It and all the others are inside Root.
	Dir  string `json:"dir"`
	Root string `json:"root"`
	// Class holds the cache folders of this hardware, and Digests the compilers' remembered digests.
	Class          string              `json:"class"`
	Digests        string              `json:"digests"`
	LibraryFolders []string            `json:"library_folders"`
	Variables      map[string][]string `json:"variables"`
	// Names gives the folder in Class of each cache whose compiler was found as the run started.
	Names map[string]string `json:"names"`
}

// Join reads the run whose folder is dir.
func Join(dir string) (*Run, error) {
	data, err := os.ReadFile(filepath.Join(dir, runFile))
	if err != nil {
		return nil, err
	}
	var run Run
	if json.Unmarshal(data, &run) != nil || run.FormatVersion != formatVersion {
		return nil, fmt.Errorf("%s is damaged, or from another release of gpushard", filepath.Join(dir, runFile))
	}
	return &run, nil
}

func (r *Run) write() error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.Dir, runFile), data, 0o600)
}

// Apply returns env with the caches' folders. A folder that the user has set stands.
func (r *Run) Apply(env environ.Env) environ.Env {
	env = Leave(env)
	ownCompiler := bringsCompiler(env.Get("TEST_SRCDIR"))
	for _, cache := range slices.Sorted(maps.Keys(r.Variables)) {
		folder := filepath.Join(r.Dir, unkeyedFolder, cache)
		if name := r.Names[cache]; name != "" && !ownCompiler {
			folder = filepath.Join(r.Class, name)
		}
		for _, variable := range r.Variables[cache] {
			env = withDefault(env, variable, folder)
		}
	}
	if strings.HasPrefix(env.Get("JAX_COMPILATION_CACHE_DIR"), r.Root+"/") {
		// Most of a test suite's programs compile in less than the default of 1 s.
		env = withDefault(env, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
		// XLA's own caches would put the folder's path in every key, and another home would miss.
		env = withDefault(env, "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
	}
	path := filepath.Join(r.Dir, hookFolder)
	if rest := env.Get("PYTHONPATH"); rest != "" {
		path += ":" + rest
	}
	return env.With(RunVariable, r.Dir).With("PYTHONPATH", path)
}

// Leave returns env without the paths that Apply has put in it, which differ from run to run.
// RunVariable stays.
func Leave(env environ.Env) environ.Env {
	dir := env.Get(RunVariable)
	if dir == "" {
		return env
	}
	root := filepath.Dir(filepath.Dir(dir))
	for _, variables := range cacheVariables() {
		for _, variable := range variables {
			if strings.HasPrefix(env.Get(variable), root+"/") {
				env = env.Without(variable)
			}
		}
	}
	path := slices.DeleteFunc(filepath.SplitList(env.Get("PYTHONPATH")), func(entry string) bool {
		return entry == filepath.Join(dir, hookFolder)
	})
	if len(path) == 0 {
		return env.Without("PYTHONPATH")
	}
	return env.With("PYTHONPATH", strings.Join(path, ":"))
}

func withDefault(env environ.Env, name, value string) environ.Env {
	if env.Has(name) {
		return env
	}
	return env.With(name, value)
}

// bringsCompiler reports whether a Bazel test's runfiles hold a compiler. The host's compilers then
// say nothing about it, and only an import can name its folder.
func bringsCompiler(runfiles string) bool {
	if runfiles == "" {
		return false
	}
	patterns := []string{"*/_solib*/*/libMIOpen*"}
	for _, name := range []string{"jaxlib", "triton", "torch"} {
		patterns = append(patterns, "*/"+name, "*/*/"+name)
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		found, _ := fs.Glob(os.DirFS(runfiles), pattern)
		return len(found) > 0
	})
}
