package bazelrc

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

const systemFile = "/etc/bazel.bazelrc"

// Limits on all the rc files of one command together. TensorFlow's, among the largest, is under 100 KiB.
const (
	maxBytes = 8 << 20
	maxFiles = 1000
)

var errTooLarge = errors.New("rc files pass the limit of 8 MiB or 1000 files")

// Files is what a command's rc files hold, for every command and config.
type Files struct {
	// Workspace is empty outside of one.
	Workspace string
	// Paths lists the files that were read, imports too, in order.
	Paths []string
	// Options lists every option in the order read, whether or not it applies. Its All method
	// tells where else a flag is set.
	Options Options

	// sections holds the options under each first word, such as "build:ci".
	sections map[string]Options
	// targets holds the target patterns under each first word.
	targets map[string][]string
}

// Reader finds and reads rc files.
type Reader struct {
	// Dir is the absolute path of the folder in which Bazel is started.
	Dir string
	Env environ.Env
	// Workspace is found from Dir when empty.
	Workspace string
	// Version is the workspace's pinned one when empty.
	Version Version
	// Overlay gives the content of files, by absolute path, in place of the disk's.
	Overlay map[string]string
	// MissingImport, when set, is told of each import that cannot be read, which is then no error.
	MissingImport func(error)
}

// Read reads the system's, the workspace's and the home rc file and then those named with
// --bazelrc, as far as the startup options allow.
func (r Reader) Read(startup []string) (*Files, error) {
	if r.Workspace == "" {
		r.Workspace, _ = FindWorkspace(r.Dir)
	}
	if len(r.Version) == 0 {
		r.Version = PinnedVersion(r.Workspace, r.Env)
	}
	state := reading{Reader: r, files: &Files{Workspace: r.Workspace, sections: map[string]Options{}, targets: map[string][]string{}}}
	var seen []string
	for _, root := range r.roots(ParseFlags(startup)) {
		if slices.Contains(seen, canonical(root.path)) {
			continue
		}
		text, err := state.text(root.path)
		if err != nil && root.optional && !errors.Is(err, errTooLarge) {
			continue
		}
		if err == nil {
			seen = append(seen, canonical(root.path))
			err = state.parse(root.path, text)
		}
		if err != nil {
			return nil, err
		}
	}
	return state.files, nil
}

type rootFile struct {
	path     string
	optional bool
}

func (r Reader) roots(startup Options) []rootFile {
	if startup.Bool("ignore_all_rc_files", false) {
		return nil
	}
	var roots []rootFile
	if startup.Bool("system_rc", true) {
		roots = append(roots, rootFile{systemFile, true})
	}
	if startup.Bool("workspace_rc", true) && r.Workspace != "" {
		roots = append(roots, rootFile{filepath.Join(r.Workspace, ".bazelrc"), true})
	}
	if home := r.Env.Get("HOME"); startup.Bool("home_rc", true) && home != "" {
		roots = append(roots, rootFile{filepath.Join(home, ".bazelrc"), true})
	}
	if len(r.Version) == 0 || r.Version.AtLeast(9) {
		for path := range strings.FieldsFuncSeq(r.Env.Get("BAZELRC"), func(c rune) bool { return c == ',' }) {
			roots = append(roots, rootFile{r.absolute(path), true})
		}
	}
	for _, path := range startup.Values("bazelrc") {
		if path == os.DevNull {
			break
		}
		roots = append(roots, rootFile{r.absolute(path), false})
	}
	return roots
}

func (r Reader) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.Dir, path)
}

func canonical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// reading is the state of one Read.
type reading struct {
	Reader
	files     *Files
	importing []string
	bytes     int
}

func (r *reading) text(path string) (string, error) {
	text, ok := r.Overlay[path]
	if !ok {
		var err error
		if text, err = readFile(path); err != nil {
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				err = pathErr.Err
			}
			return "", fmt.Errorf("cannot read the rc file %s: %w", path, err)
		}
	}
	if r.bytes += len(text); r.bytes > maxBytes || len(r.files.Paths) >= maxFiles {
		return "", fmt.Errorf("%s: %w", path, errTooLarge)
	}
	return text, nil
}

// readFile stops one byte past the limit. It leaves a pipe alone, whose content is meant for Bazel.
func readFile(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeNamedPipe != 0 {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	return string(data), err
}

func (r *reading) parse(path, text string) error {
	r.files.Paths = append(r.files.Paths, path)
	r.importing = append(r.importing, canonical(path))
	defer func() { r.importing = r.importing[:len(r.importing)-1] }()
	for _, line := range splitLines(text) {
		switch line.words[0] {
		case "import", "try-import", "try-import-if-bazel-version":
			if err := r.follow(fmt.Sprintf("%s:%d", path, line.numbers[0]), line.words); err != nil {
				return err
			}
		default:
			r.files.add(path, line)
		}
	}
	return nil
}

// follow reads the file that an import line names.
func (r *reading) follow(where string, words []string) error {
	directive, args := words[0], words[1:]
	if directive == "try-import-if-bazel-version" && len(args) > 0 {
		met, valid := r.Version.meets(args[0])
		if !valid {
			return fmt.Errorf("%s: %s needs a condition such as >=9.0.0", where, directive)
		}
		if !met {
			return nil
		}
		args = args[1:]
	}
	if len(args) != 1 {
		return fmt.Errorf("%s: %s takes one file; quote a path that has spaces", where, directive)
	}
	path := r.absolute(args[0])
	if inside, ok := strings.CutPrefix(args[0], "%workspace%/"); ok {
		path = filepath.Join(r.absolute(r.Workspace), inside)
	}
	if slices.Contains(r.importing, canonical(path)) {
		return fmt.Errorf("%s: import loop: %s imports %s", where, strings.Join(r.importing, " imports "), path)
	}
	text, err := r.text(path)
	if err == nil {
		return r.parse(path, text)
	}
	switch err = fmt.Errorf("%s: %w", where, err); {
	case errors.Is(err, errTooLarge):
		return err
	case directive != "import":
		return nil
	case r.MissingImport != nil:
		r.MissingImport(err)
		return nil
	}
	return err
}

// add keeps a line's options and targets.
func (f *Files) add(path string, line rcLine) {
	section := line.words[0]
	command, config, _ := strings.Cut(section, ":")
	options := f.sections[section]
	for i := 1; i < len(line.words); {
		if line.words[i] == "--" {
			f.targets[section] = append(f.targets[section], line.words[i+1:]...)
			break
		}
		if !strings.HasPrefix(line.words[i], "-") {
			f.targets[section] = append(f.targets[section], line.words[i])
			i++
			continue
		}
		option, used := parseFlag(line.words[i:])
		option.File, option.Line, option.Command, option.Config = path, line.numbers[i], command, config
		options, f.Options = append(options, option), append(f.Options, option)
		i += used
	}
	if len(line.words) > 1 {
		f.sections[section] = options
	}
}
