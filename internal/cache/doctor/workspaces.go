package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/format/bazelrc"
)

// maxWorkspaceDepth is how many folders down a workspace is sought.
const maxWorkspaceDepth = 4

// findWorkspaces returns the workspace around a folder or else those below it, and the folder that
// paths are shown from.
func findWorkspaces(dir string) (workspaces []string, base string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, "", err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, "", fmt.Errorf("%s is not a folder; name the Bazel workspace", dir)
	}
	if workspace, ok := bazelrc.FindWorkspace(dir); ok {
		return []string{workspace}, workspace, nil
	}
	// A copy of just the configuration is enough to examine.
	if !exists(filepath.Join(dir, ".bazelrc")) {
		workspaces = workspacesBelow(dir)
	}
	if workspaces == nil && (exists(filepath.Join(dir, ".bazelrc")) || hasWorkflows(dir)) {
		workspaces = []string{dir}
	}
	if workspaces == nil {
		return nil, "", fmt.Errorf("%s is not in a Bazel workspace, and has none below it; "+
			"name a folder that has MODULE.bazel, WORKSPACE or .bazelrc, or a CMake build folder", dir)
	}
	return workspaces, dir, nil
}

// workspacesBelow returns the outermost workspaces, and those of examples and dependencies only if there is no other.
func workspacesBelow(dir string) []string {
	var own, borrowed []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || path == "." {
			return nil
		}
		names := strings.Split(path, "/")
		if entry.Name()[0] == '.' || entry.Name() == "node_modules" || len(names) > maxWorkspaceDepth {
			return fs.SkipDir
		}
		workspace, ok := bazelrc.FindWorkspace(filepath.Join(dir, path))
		if !ok {
			return nil
		}
		if slices.ContainsFunc(names, holdsOthersCode) {
			borrowed = append(borrowed, workspace)
		} else {
			own = append(own, workspace)
		}
		return fs.SkipDir
	})
	if own == nil {
		return borrowed
	}
	return own
}

func holdsOthersCode(folder string) bool {
	return slices.Contains([]string{"third_party", "third-party", "external", "externals", "vendor", "examples", "testdata"}, folder)
}

func hasWorkflows(dir string) bool { return exists(filepath.Join(dir, ".github", "workflows")) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
