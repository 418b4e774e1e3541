package compile

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/ccache"
)

const (
	ccacheName   = "ccache"
	sccacheName  = "sccache"
	howToInstall = "install ccache, with `apt-get install ccache`, `dnf install ccache` or `conda install -c conda-forge ccache`"

	programTimeout = 10 * time.Second
)

// launcherVariables are read by CMake at a build folder's first configure, unless it has a launcher.
var launcherVariables = []string{
	"CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER", "CMAKE_HIP_COMPILER_LAUNCHER",
}

// launcher is ccache or sccache, as a build used it. Name is empty for none.
type launcher struct {
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// CompilerCheck, Namespace and Locale shape ccache's keys.
	CompilerCheck string `json:"compiler_check,omitempty"`
	Namespace     string `json:"namespace,omitempty"`
	Locale        string `json:"locale,omitempty"`
	// RelativePaths keeps the checkout's path out of the keys, and AnyFolder does so under -g too.
	RelativePaths bool `json:"relative_paths,omitempty"`
	AnyFolder     bool `json:"any_folder,omitempty"`

	// Local is the folder of its own cache, and Remote the cache beyond that, if any.
	Local  string `json:"local,omitempty"`
	Remote string `json:"remote,omitempty"`
	// MaxSize is the cap on Local, or 0. Full means that entries had to go for it.
	MaxSize uint64 `json:"max_size,omitempty"`
	Full    bool   `json:"full,omitempty"`
	// Needed estimates the room that the build's objects take.
	Needed   uint64 `json:"needed,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
	Failed   bool   `json:"failed,omitempty"`
}

// ownRemote stands for a remote store in the user's own settings, whose address may hold a secret.
const ownRemote = "the launcher's own remote storage"

func isLauncher(name string) bool { return name == ccacheName || name == sccacheName }

// launcherBehind returns the launcher to which a link with a compiler's name leads, as those in /usr/lib/ccache do, or "".
func launcherBehind(compiler string) string {
	if target, _ := filepath.EvalSymlinks(compiler); isLauncher(filepath.Base(target)) {
		return target
	}
	return ""
}

// describeLauncher asks the launcher at a path, or of a name, for its settings.
func describeLauncher(env environ.Env, path string) launcher {
	if path == "" {
		return launcher{}
	}
	l := launcher{Name: filepath.Base(path)}
	path = findProgram(env, path)
	version, _ := ask(env, path, "--version") // one that cannot answer is described by its name alone
	version, _, _ = strings.Cut(version, "\n")
	l.Version = version[strings.LastIndexByte(version, ' ')+1:]
	if l.Name == sccacheName {
		totals, err := askSccache(env, path)
		if l.Local, l.MaxSize = totals.Folder, totals.MaxSize; err == nil && l.Local == "" {
			l.Remote = ownRemote
		}
		return l
	}
	config := askCcache(env, path)
	l.CompilerCheck, l.Namespace, l.Local = config["compiler_check"], config["namespace"], config["cache_dir"]
	l.RelativePaths, l.AnyFolder = config["base_dir"] != "", config["hash_dir"] == "false"
	l.MaxSize, l.ReadOnly = ccache.Size(config["max_size"]), config["read_only"] == "true"
	if cmp.Or(config["remote_storage"], config["secondary_storage"]) != "" {
		l.Remote = ownRemote
	}
	for _, name := range []string{"LANG", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"} {
		if value, set := env.Lookup(name); set && !strings.Contains(config["sloppiness"], "locale") {
			l.Locale = strings.TrimSpace(l.Locale + " " + name + "=" + value)
		}
	}
	return l
}

func askCcache(env environ.Env, path string) map[string]string {
	text, _ := ask(env, path, "--show-config") // ccache itself tells the user of a bad setting
	return ccache.ReadConfig(text)
}

// cleanups counts the times that ccache has dropped entries to stay under its cap.
func cleanups(env environ.Env, path string) uint64 {
	text, _ := ask(env, path, "--print-stats")
	return ccache.ReadCounters(text)["cleanups_performed"]
}

func askSccache(env environ.Env, path string) (ccache.Totals, error) {
	text, err := ask(env, path, "--show-stats", "--stats-format", "json")
	if err != nil {
		return ccache.Totals{}, err
	}
	return ccache.ReadTotals(text)
}

func ask(env environ.Env, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), programTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.WaitDelay = env, time.Second
	output, err := command.Output()
	return string(output), err
}

// findProgram looks a name up in env's PATH, and returns "" if it is not there. A path is returned as it is.
func findProgram(env environ.Env, name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}
