package explain

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/environ"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/execlog"
	"gpushard/internal/report"
)

// The files that a build leaves in its report folder. Neither holds a secret.
const (
	FingerprintFile = "cache-fingerprint.bin"
	ExplanationFile = "cache-explain.json"
)

const maxExplanationBytes = 64 << 20

// userFolders returns gpushard's folder in the user's cache, and the one in it that keeps a
// workspace's last build, whichever report folder that build had.
func userFolders(env environ.Env, workspace string) (root, lastBuild string, err error) {
	reports, err := report.DefaultDir(env, workspace, "")
	root = filepath.Dir(filepath.Dir(reports))
	return root, filepath.Join(root, "last-build", filepath.Base(reports)), err
}

// LastBuildFolder returns the folder on this host that keeps a workspace's last Bazel build.
func LastBuildFolder(env environ.Env, workspace string) (string, error) {
	_, lastBuild, err := userFolders(env, workspace)
	return lastBuild, err
}

// Save writes the explanation to its file in a folder.
func (e Explanation) Save(dir string) error { return writeFolder(dir, nil, e) }

// writeFolder stores a build. A nil fingerprint leaves the earlier one in place.
func writeFolder(dir string, stored []byte, explanation Explanation) error {
	text, err := json.MarshalIndent(explanation, "", "  ")
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err == nil && stored != nil {
		err = atomicfile.WriteFile(filepath.Join(dir, FingerprintFile), stored, 0o666)
	}
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(filepath.Join(dir, ExplanationFile), append(text, '\n'), 0o666)
}

// ReadExplanation reads the explanation that a build left in a folder.
func ReadExplanation(dir string) (Explanation, error) {
	var explanation Explanation
	path := filepath.Join(dir, ExplanationFile)
	file, err := os.Open(path)
	if err != nil {
		return explanation, err
	}
	defer file.Close()
	if err := json.NewDecoder(io.LimitReader(file, maxExplanationBytes)).Decode(&explanation); err != nil {
		return explanation, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if explanation.FormatVersion != FormatVersion {
		return explanation, fmt.Errorf("%s has format %d, and this gpushard reads format %d", path, explanation.FormatVersion, FormatVersion)
	}
	// An earlier release did not count wasted misses. Its largest wasteful cause is the nearest figure.
	if uncounted := explanation.WastedMisses == 0 && explanation.WastedSeconds > 0; uncounted {
		for _, cause := range explanation.Causes {
			if cause.Waste {
				explanation.WastedMisses = max(explanation.WastedMisses, cause.Actions)
			}
		}
	}
	return explanation, nil
}

// readBuild reads an execution log, a fingerprint, or the fingerprint in a report folder.
func readBuild(path string) (*fingerprint.Build, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		build, err := readBuild(filepath.Join(path, FingerprintFile))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, noFingerprintError(path)
		}
		return build, err
	}
	if err := execlog.CheckSize(info.Size()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	build, err := fingerprint.Read(file)
	if errors.Is(err, execlog.ErrNotALog) {
		return nil, fmt.Errorf("%s: %w; give a report folder of 'gpushard bazel', or the file from Bazel's "+
			"--execution_log_compact_file, --execution_log_binary_file or --execution_log_json_file", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return build, nil
}

type noFingerprintError string

func (dir noFingerprintError) Error() string {
	return fmt.Sprintf("%s has no %s; give a report folder of 'gpushard bazel' or 'gpushard exec', or an execution log", string(dir), FingerprintFile)
}

func (noFingerprintError) Unwrap() error { return fs.ErrNotExist }
