package compile

import (
	"bytes"
	"testing"

	"github.com/klauspost/compress/zstd"

	"gpushard/internal/format/ninja"
)

func TestOnlyWholeFoldersAreMarked(t *testing.T) {
	f := folder{source: "/src", dir: "/src/build"}
	for text, want := range map[string]string{
		"-I/src/lib": "-I/_source_/lib", "/src/build/v.h": "/_build_/v.h", "/src/build2/v.h": "/_source_/build2/v.h",
		"/usr/src/x.h": "/usr/src/x.h", "/src2/x.h": "/src2/x.h", `-DA="/src:/src/src"`: `-DA="/_source_:/_source_/src"`,
	} {
		if got := f.mark(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}

func TestStamps(t *testing.T) {
	for line, want := range map[string]bool{
		`#define BUILT "Tue Dec 29 2026"`: true, `#define LLVM_REVISION R"(0a1b2c3d)"`: true, `#define V "1.2+4be91c0"`: true, `-DGIT_SHA=a1b2`: true,
		`#define HAVE_SHA1 1`: false, `#ifndef GIT_VERSION_H`: false,
		`#define V "1.2.3"`: false, `#define LIMIT 10000000`: false, `#define HAVE_DIGIT 1`: false, `#define SHARED 1`: false, `#define MASK 0xdeadbeef`: false,
	} {
		if _, got := stampIn(line); got != want {
			t.Errorf("%s: got %t", line, got)
		}
	}
}

func TestParseCompile(t *testing.T) {
	for command, want := range map[string][2]string{
		"/bin/ccache /bin/c++ -O2 -o a.o -c a.cc":              {"/bin/ccache", "/bin/c++"},
		"cmake -E env A=b sccache nvcc -x cu -c a.cu -o a.o":   {"sccache", "nvcc"},
		"CCACHE_CPP2=yes ccache /bin/ccache cc -o a.o -c a.c":  {"ccache", "cc"},
		"/opt/rocm/llvm/bin/clang++ -x hip -o a.o -c a.hip":    {"", "/opt/rocm/llvm/bin/clang++"},
		"cd /build && python3 -c 'print()' -o generated.h a.y": {},
		": && cc a.o -o a && :":                                {},
	} {
		if line, _ := parseCompile(ninja.Command{Line: command}); [2]string{line.launcher, line.compiler} != want {
			t.Errorf("%s: got %+v", command, line)
		}
	}
}

func TestStoredBuildWithABadIndexIsRefused(t *testing.T) {
	b := build{Objects: []object{{Inputs: pack([]int{0})}}}
	b.Setups.add(setup{})
	b.Files.add(file{Path: "a.c"})
	stored, err := b.encode()
	if _, readErr := decode(bytes.NewReader(stored)); err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	stream, _ := zstd.NewWriter(nil)
	damaged := stream.EncodeAll([]byte(`{"format_version":1,"setups":{"all":[{}]},"objects":[{"inputs":"Ag=="}]}`), nil)
	if _, err := decode(bytes.NewReader(damaged)); err == nil {
		t.Error("an object names a file that is not there, and the build was accepted")
	}
}
