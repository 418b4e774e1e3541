package lit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/internal/base/environ"
)

func TestTheBuildTreesOwnLitIsFound(t *testing.T) {
	const nested = "build/external/llvm-project/llvm/bin/llvm-lit"
	for name, c := range map[string]struct{ cache, files, want string }{
		"at the top":             {"A:BOOL=ON", "build/bin/llvm-lit " + nested, "build/bin/llvm-lit"},
		"as rocMLIR has it":      {"", nested, nested},
		"anywhere in the tree":   {"A:BOOL=ON", "build/a/b/bin/llvm-lit build/a/a/NATIVE/bin/llvm-lit", "build/a/b/bin/llvm-lit"},
		"where CMake was told":   {"LLVM_EXTERNAL_LIT:STRING=TOP/told/lit.py", "build/bin/llvm-lit told/lit.py", "told/lit.py"},
		"not where it was":       {"LLVM_EXTERNAL_LIT:FILEPATH=TOP/gone", nested, nested},
		"never in a nearby tree": {"A:BOOL=ON", "other/bin/llvm-lit", "path/lit"},
	} {
		top := t.TempDir()
		write := func(name, text string) {
			path := filepath.Join(top, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o777)); err != nil {
				t.Fatal(err)
			}
		}
		for file := range strings.FieldsSeq(c.files + " path/lit") {
			write(file, "#!/usr/bin/env python3\n")
		}
		if c.cache != "" {
			write("build/CMakeCache.txt", strings.ReplaceAll(c.cache, "TOP", top)+"\n")
		}
		found, err := findLit("", []string{"-v", "build/mlir/test/a.mlir"}, top, environ.Env{"PATH=" + top + "/path"})
		if found.path != filepath.Join(top, c.want) {
			t.Errorf("%s: found %q: %v", name, found.path, err)
		}
	}
}

func TestALinkToTheTestsLeadsToTheirBuildTree(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	lit := top + "/build/bin/llvm-lit"
	if err := errors.Join(err, os.MkdirAll(top+"/build/mlir/test", 0o777), os.Mkdir(top+"/build/bin", 0o777),
		os.WriteFile(lit, []byte("#!/usr/bin/env python3\n"), 0o777), os.Symlink("build/mlir/test", top+"/tests")); err != nil {
		t.Fatal(err)
	}
	if found, err := findLit("", []string{"tests/only-in-the-source.mlir"}, top, nil); found.path != lit {
		t.Errorf("found %q: %v", found.path, err)
	}
}
