package gpu

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

const (
	defaultROCm = "/opt/rocm"
	hipLibrary  = "libamdhip64.so"
)

// systemLibraryFolders are where distributions' own ROCm packages go.
var systemLibraryFolders = []string{"/usr/local/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu"}

// pythonRuntimes are the pip packages that bring a HIP runtime, each with the folder that holds it
// and a path that proves it: only some builds of PyTorch have their own.
var pythonRuntimes = [...]struct{ distribution, folder, proof string }{
	{"rocm_sdk_core", "_rocm_sdk_core/lib", "_rocm_sdk_core"},
	{"torch", "torch/lib", "torch/lib/" + hipLibrary},
}

// Runtime is an installed ROCm that a test may load.
type Runtime struct {
	// Folder holds its libraries.
	Folder  string `json:"folder"`
	Version string `json:"version"`
}

// rocmRuntimes finds every ROCm that a test started with env may load. Which one it does load
// depends on the test: a Python test takes pip's, and Bazel drops LD_LIBRARY_PATH. So all of them count.
func (s system) rocmRuntimes(env environ.Env) (found []Runtime) {
	add := func(folder string) bool {
		version := s.rocmVersion(folder)
		if version != "" && !slices.ContainsFunc(found, func(r Runtime) bool { return r.Folder == folder }) {
			found = append(found, Runtime{folder, version})
		}
		return version != ""
	}
	for _, folder := range absolutePaths(env.Get("LD_LIBRARY_PATH")) {
		if s.hipLibraryIn(folder) != "" && add(folder) {
			break
		}
	}
	for _, site := range s.sitePackages(env) {
		for _, runtime := range pythonRuntimes {
			if s.exists(site + "/" + runtime.proof) {
				add(filepath.Join(site, runtime.folder))
			}
		}
	}
	if conda := env.Get("CONDA_PREFIX"); filepath.IsAbs(conda) {
		add(filepath.Join(conda, "lib"))
	}
	for _, folder := range s.installFolders(env) {
		if add(folder) {
			break
		}
	}
	return found
}

// installFolders lists where the libraries of the host's own ROCm may be, the likeliest first.
func (s system) installFolders(env environ.Env) (folders []string) {
	roots := absolutePaths(env.Get("ROCM_PATH") + ":" + env.Get("ROCM_HOME") + ":" + env.Get("HIP_PATH"))
	for _, bin := range absolutePaths(env.Get("PATH")) {
		if s.exists(bin + "/hipconfig") {
			roots = append(roots, filepath.Dir(bin))
		}
	}
	for _, root := range append(roots, defaultROCm) {
		// Packages built by TheRock keep everything under core.
		folders = append(folders, filepath.Join(root, "core/lib"), filepath.Join(root, "lib"))
	}
	return append(folders, systemLibraryFolders...)
}

// pythonPrefixes returns the installations of the Pythons that a test may start.
func (s system) pythonPrefixes(env environ.Env) []string {
	prefixes := absolutePaths(env.Get("VIRTUAL_ENV") + ":" + env.Get("CONDA_PREFIX"))
	for _, bin := range absolutePaths(env.Get("PATH")) {
		switch {
		case !s.exists(bin + "/python3"):
		case filepath.Base(bin) == "shims": // pyenv's, which may lead to any of its versions
			prefixes = append(prefixes, s.entries(filepath.Dir(bin)+"/versions", "")...)
		default:
			prefixes = append(prefixes, filepath.Dir(bin))
		}
	}
	if slices.Contains(prefixes, "/usr") {
		prefixes = append(prefixes, "/usr/local") // where pip installs for the system's Python
	}
	if home := env.Get("HOME"); filepath.IsAbs(home) {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

func (s system) sitePackages(env environ.Env) []string {
	sites := absolutePaths(env.Get("PYTHONPATH"))
	for _, prefix := range s.pythonPrefixes(env) {
		for _, lib := range []string{"lib", "lib64"} {
			for _, python := range s.entries(filepath.Join(prefix, lib), "python3") {
				sites = append(sites, python+"/site-packages", python+"/dist-packages")
			}
		}
	}
	return sites
}

// rocmVersion names the ROCm whose libraries are in a folder, and is empty if there is none.
func (s system) rocmVersion(folder string) string {
	for _, runtime := range pythonRuntimes {
		// The package's version tells nightly builds apart, which .info/version does not.
		if site, ok := strings.CutSuffix(folder, "/"+runtime.folder); ok && s.exists(site+"/"+runtime.proof) {
			for _, info := range s.entries(site, runtime.distribution+"-") {
				if name, ok := strings.CutSuffix(filepath.Base(info), ".dist-info"); ok {
					return strings.Replace(name, "-", " ", 1)
				}
			}
		}
	}
	if version, _ := s.read(filepath.Dir(folder) + "/.info/version"); version != "" {
		return version
	}
	library := s.hipLibraryIn(folder)
	if library == "" {
		return ""
	}
	// The library may be a link into an installation elsewhere, and its real name ends in HIP's version.
	resolved, _ := filepath.EvalSymlinks(string(s) + library)
	resolved = cmp.Or(strings.TrimPrefix(resolved, string(s)), library)
	if version, _ := s.read(filepath.Dir(filepath.Dir(resolved)) + "/.info/version"); version != "" {
		return version
	}
	if version, ok := strings.CutPrefix(filepath.Base(resolved), hipLibrary+"."); ok && strings.Contains(version, ".") {
		return "HIP " + version
	}
	return ""
}

// HIPLibraryNames returns the names under which HIP's runtime may be installed, the newest first.
func HIPLibraryNames() []string {
	names := []string{hipLibrary}
	for _, major := range []string{"11", "10", "9", "8", "7", "6", "5"} {
		names = append(names, hipLibrary+"."+major)
	}
	return names
}

// hipLibraryIn tries each name, which is quicker than listing a folder such as /usr/lib64.
func (s system) hipLibraryIn(folder string) string {
	if !s.exists(folder) {
		return ""
	}
	for _, name := range HIPLibraryNames() {
		if path := filepath.Join(folder, name); s.exists(path) {
			return path
		}
	}
	return ""
}

func absolutePaths(list string) (paths []string) {
	for path := range strings.SplitSeq(list, ":") {
		if filepath.IsAbs(path) {
			paths = append(paths, filepath.Clean(path))
		}
	}
	return paths
}

// describeRuntimes gives the versions as the class holds them, whatever order they were found in.
func describeRuntimes(runtimes []Runtime) string {
	versions := make([]string, len(runtimes))
	for i, runtime := range runtimes {
		versions[i] = runtime.Version
	}
	slices.Sort(versions)
	return strings.Join(slices.Compact(versions), " and ")
}

// UnkeyedROCm warns that a cached pass would outlive an upgrade of ROCm. It is empty when that is not so.
func (p Pool) UnkeyedROCm() string {
	if len(p.Devices) == 0 || p.Devices[0].Vendor != AMD || p.Host.Simulated != "" || p.Host.Versions.ROCm != "" {
		return ""
	}
	return "no ROCm was found, so its version is not in the tests' cache key; " +
		"set ROCM_PATH if tests use an installed ROCm (one that the build brings is in the key already)"
}
