package fingerprint

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
)

const maxBuildFileBytes = 16 << 20

// PackageOf returns the package of a label in the main repository.
func PackageOf(label string) (string, bool) {
	rest, ok := strings.CutPrefix(strings.TrimLeft(label, "@"), "//")
	name, _, _ := strings.Cut(rest, ":")
	return name, ok
}

// NoteBuildFiles records the state of the BUILD files that define this build's actions. Logs do not
// show them, and without them an edited rule looks like a setting that varies.
func (b *Build) NoteBuildFiles(workspace string) {
	sums, own := map[string]uint32{}, b.Own()
	for i := range own {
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
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxBuildFileBytes {
			continue
		}
		if content, err := os.ReadFile(path); err == nil {
			return crc32.ChecksumIEEE(content)
		}
	}
	return 0
}
