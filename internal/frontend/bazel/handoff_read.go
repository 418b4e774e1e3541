package bazel

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// FindHandoff reads the declared files beside the path by which the wrapper was started, and the
// others beside the file that this path leads to. It returns nil if no front end started the wrapper.
func FindHandoff(startedAs string) (*Handoff, error) {
	var handoff Handoff
	dir := filepath.Dir(startedAs)
	if found, err := readFirst([]string{dir}, keyedFile, &handoff.Keyed, &handoff.Keyed.FormatVersion); found == "" {
		return nil, err
	}
	if digest := fileDigest(filepath.Join(dir, liveSettingsFile)); digest != handoff.Keyed.SettingsDigest {
		return nil, errors.New("the settings file has changed since 'gpushard bazelrc' printed these flags; run it again")
	}
	resolved, err := filepath.EvalSymlinks(startedAs)
	if err != nil {
		return nil, err
	}
	var local Local
	dirs := []string{dir, filepath.Dir(resolved), hermeticMount}
	if handoff.localDir, err = readFirst(dirs[1:], localFile, &local, &local.FormatVersion); err != nil {
		return nil, err
	} else if handoff.localDir != "" {
		handoff.Local = &local
	}
	found, err := readFirst(dirs, rulesFile, &handoff.Rules, &handoff.Rules.FormatVersion)
	if err == nil && found == "" && handoff.Keyed.Salted {
		err = fmt.Errorf("the sandbox hides %s; let it read gpushard's folder in the user's cache", rulesFile)
	}
	return &handoff, err
}

// readFirst reads a file from the first folder that has it, and returns that folder or "".
func readFirst(dirs []string, name string, into any, format *int) (string, error) {
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = json.Unmarshal(data, into)
		}
		if err == nil && *format != handoffVersion {
			err = fmt.Errorf("its format is %d, not %d", *format, handoffVersion)
		}
		if err != nil {
			return "", fmt.Errorf("cannot read %s: %w; run 'gpushard bazel' or 'gpushard bazelrc' again", path, err)
		}
		return dir, nil
	}
	return "", nil
}

// fileDigest returns "" for a file that cannot be read.
func fileDigest(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(data))
}
