package fingerprint

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The limits on the search for rule files. Past them, only each action's own BUILD file is noted.
const (
	maxRuleFileBytes = 16 << 20
	maxRuleFiles     = 50_000
	maxWalked        = 1_000_000
)

// RuleFile is a BUILD, .bzl, WORKSPACE or MODULE.bazel file of the workspace.
type RuleFile struct {
	Sum uint64
	// Loads has the paths of the .bzl files that it names.
	Loads []string
	// HasToolchain marks a BUILD file that declares a toolchain, and so shapes other packages' commands.
	HasToolchain bool
}

// toolchainMark stands among a stored file's loads.
const toolchainMark = "toolchain"

// PackageOf returns the package of a label in the main repository.
func PackageOf(label string) (string, bool) {
	rest, ok := strings.CutPrefix(strings.TrimLeft(label, "@"), "//")
	name, _, _ := strings.Cut(rest, ":")
	return name, ok
}

// IsBuildFile reports whether a path is that of a package's BUILD file.
func IsBuildFile(file string) bool {
	return path.Base(file) == "BUILD" || path.Base(file) == "BUILD.bazel"
}

// DeclaresRepositories reports whether a path is that of a file that chooses Bazel or external repositories.
func DeclaresRepositories(file string) bool {
	return slices.Contains([]string{"WORKSPACE", "WORKSPACE.bazel", "WORKSPACE.bzlmod", "MODULE.bazel", ".bazelversion"}, file) ||
		strings.HasSuffix(file, ".MODULE.bazel")
}

// NoteBuildFiles records the state of the files that define this build's actions. Logs do not show
// them, and without them an edited rule looks like a setting that varies.
func (b *Build) NoteBuildFiles(workspace string) {
	sums, own := map[string]uint32{}, b.Own()
	if len(own) == 0 {
		return
	}
	rules := b.addRuleFiles(workspace)
	for i := range own {
		own[i].Rules = rules
		name, ok := PackageOf(b.Text(own[i].Label))
		if !ok {
			continue
		}
		if _, known := sums[name]; !known {
			sums[name] = sumBuildFile(filepath.Join(workspace, name))
		}
		own[i].BuildFile = sums[name]
	}
}

func sumBuildFile(dir string) uint32 {
	for _, name := range []string{"BUILD.bazel", "BUILD"} {
		if content, ok := readRuleFile(filepath.Join(dir, name)); ok {
			return crc32.ChecksumIEEE(content)
		}
	}
	return 0
}

func readRuleFile(file string) ([]byte, bool) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxRuleFileBytes {
		return nil, false
	}
	content, err := os.ReadFile(file)
	return content, err == nil
}

// addRuleFiles returns a list in which each file is followed by the paths of those it loads.
func (b *Build) addRuleFiles(workspace string) Ref {
	var files []Ref
	walked := 0
	// Links to folders, such as bazel-out, are not entered.
	_ = fs.WalkDir(os.DirFS(workspace), ".", func(file string, entry fs.DirEntry, err error) error {
		switch walked++; {
		case walked > maxWalked || len(files) > maxRuleFiles:
			files = nil
			return fs.SkipAll
		case err != nil:
		case entry.IsDir() && file != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case IsBuildFile(file) || DeclaresRepositories(file) || path.Ext(file) == ".bzl":
			if content, ok := readRuleFile(filepath.Join(workspace, file)); ok {
				files = append(files, b.addRuleFile(file, content))
			}
		}
		return nil
	})
	var pieces []Ref
	for piece := range slices.Chunk(files, longList) {
		pieces = append(pieces, b.addList(piece))
	}
	if pieces == nil {
		return 0
	}
	return b.addList(pieces)
}

var bzlLabel = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`["']([^"'\s]+\.bzl)["']`) })

func (b *Build) addRuleFile(file string, content []byte) Ref {
	entry := binary.LittleEndian.AppendUint32([]byte{kindFile}, uint32(b.addText(file)))
	members := []Ref{b.intern(binary.LittleEndian.AppendUint64(entry, uint64(crc32.ChecksumIEEE(content))))}
	// The pattern runs only on the lines that may match, since BUILD files come to many megabytes.
	for line := range strings.Lines(string(content)) {
		if strings.Contains(line, ".bzl") && len(members) < longList {
			for _, match := range bzlLabel().FindAllStringSubmatch(line, longList) {
				members = append(members, b.addText(loadedPath(file, match[1])))
			}
		}
	}
	if IsBuildFile(file) && strings.Contains(string(content), "toolchain(") {
		members = append(members, b.addText(toolchainMark))
	}
	return b.addList(members)
}

// loadedPath ignores a label's repository, because a workspace may load from itself by name. The
// path of another repository's file then matches no file here.
func loadedPath(from, label string) string {
	if _, absolute, ok := strings.Cut(label, "//"); ok {
		return path.Join(".", strings.Replace(absolute, ":", "/", 1))
	}
	return path.Join(path.Dir(from), strings.TrimPrefix(label, ":"))
}

// RuleFiles returns the files of an action's Rules, by path.
func (b *Build) RuleFiles(rules Ref) map[string]*RuleFile {
	files, last := map[string]*RuleFile{}, &RuleFile{}
	for _, leaf := range b.Leaves(nil, rules) {
		if name, sum, ok := b.File(leaf); ok {
			last = &RuleFile{Sum: sum}
			files[b.Text(name)] = last
		} else if text := b.Text(leaf); text == toolchainMark {
			last.HasToolchain = true
		} else {
			last.Loads = append(last.Loads, text)
		}
	}
	return files
}
