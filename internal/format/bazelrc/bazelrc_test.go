package bazelrc_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
)

type files = map[string]string

// load runs a command line in a workspace that holds the files, with "home" as the home folder.
func load(t *testing.T, tree files, args string) (bazelrc.Invocation, error) {
	t.Helper()
	dir := t.TempDir()
	tree["WORKSPACE"], tree["sub/BUILD"] = "", ""
	for name, content := range tree {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return bazelrc.Reader{Dir: filepath.Join(dir, "sub"), Env: environ.Env{"HOME=" + dir + "/home"}}.Load(bazelrc.Split(strings.Fields("--nosystem_rc " + args)))
}

func TestEffectiveOptions(t *testing.T) {
	layered := files{".bazelrc": "build --w", "home/.bazelrc": "build --h", "sub/a": "build --a", "sub/b": "build --b"}
	tests := []struct {
		name       string
		files      files
		args, want string
	}{
		{
			"inheritance beats file order",
			files{".bazelrc": "test --t\nbuild --b\ncommon --c\nalways --a\nrun --r"},
			"coverage --z", "a=true@4 c=true@3 b=true@2 t=true@1 z=true@0",
		},
		{"build takes nothing from test", files{".bazelrc": "test --t"}, "build", ""},
		{
			"spellings",
			files{},
			"test -c opt -k -t- --jobs 4 //a --nostamp --nodep_deps --no//x:y --experimental_strict_action_env -- --after",
			"compilation_mode=opt@0 keep_going=true@0 cache_test_results=false@0 jobs=4@0 stamp=false@0 " +
				"nodep_deps=true@0 //x:y=false@0 incompatible_strict_action_env=true@0",
		},
		{
			"quotes, comments and continuations",
			files{".bazelrc": "build --a='x #y' --b=\"it's\"#c\r\n# gone \\\nbuild --gone\nbuild \\\r\n  --c='\\'' \"\" --d=1\\\n2 --e='open"},
			"build", "a=x #y@1 b=it's@1 c='@5 d=12@5 e=open@6",
		},
		{
			"configs expand in place",
			files{".bazelrc": "test:x --t\nbuild:x --b --config=y --c\ncommon:y --y\nbuild:unused --u"},
			"test --p --config x --q", "p=true@0 config=x@0 b=true@2 config=y@2 y=true@3 c=true@2 t=true@1 q=true@0",
		},
		{
			"platform config",
			files{".bazelrc": "build:linux --l\nbuild:macos --m\nbuild --enable_platform_specific_config --z"},
			"build", "enable_platform_specific_config=true@3 l=true@1 z=true@3",
		},
		{
			"imports",
			files{".bazelrc": "build --a\nimport %workspace%/one\ntry-import none\nimport two\nbuild --z", "one": "build --one", "sub/two": "build --two"},
			"build", "a=true@1 one=true@1 two=true@1 z=true@5",
		},
		{
			"imports by version",
			files{
				".bazelversion": "9.1.2\n", "sub/a": "build --a", "sub/b": "build --b",
				".bazelrc": "try-import-if-bazel-version <9 a\ntry-import-if-bazel-version ~9.1.0 b\ntry-import-if-bazel-version ~8 a",
			},
			"build", "b=true@1",
		},
		{"order of files", layered, "--bazelrc b --bazelrc=a --bazelrc=b build", "w=true@1 h=true@1 b=true@1 a=true@1"},
		{"switches", layered, "--nohome_rc --noworkspace_rc --bazelrc=a --bazelrc=/dev/null --bazelrc=b build", "a=true@1"},
		{"no files", layered, "--ignore_all_rc_files --bazelrc=a build", ""},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			invocation, err := load(t, test.files, test.args)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, option := range invocation.Options {
				got = append(got, fmt.Sprintf("%s=%s@%d", option.Name, option.Value, option.Line))
			}
			if diff := cmp.Diff(test.want, strings.Join(got, " ")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestLookups(t *testing.T) {
	rc := "startup --output_base /o\nbuild --stamp --test_env=A --jobs=1\ntest:ci --remote_cache=grpc://c\n"
	got, err := load(t, files{".bazelrc": rc}, "build --stamp=no --test_env B -j 2 --config=ci")
	if err != nil {
		t.Fatal(err)
	}
	options := got.Options
	want := []any{false, true, "2", []string{"A", "B"}, false, "/o", "test:ci", "ci"}
	if diff := cmp.Diff(want, []any{
		options.Bool("stamp", true), options.Bool("absent", true), options.Value("jobs"), options.Values("test_env"),
		options.Has("remote_cache"), got.Startup.Value("output_base"),
		got.Files.Options.All("remote_cache")[0].Section(), got.Undefined[0].Value,
	}); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	doubling := "build --config=c0\nbuild:c40 --x\n"
	for i := range 40 {
		doubling += fmt.Sprintf("build:c%d --config=c%d --config=c%[2]d\n", i, i+1)
	}
	for rc, want := range map[string]string{
		"\nimport missing":                  ".bazelrc:2: cannot read the rc file",
		"import a b":                        ".bazelrc:1: import takes one file",
		"try-import %workspace%/.bazelrc":   ".bazelrc:1: import loop",
		"try-import-if-bazel-version new a": "needs a condition",
		"try-import /dev/zero":              "limit of 8 MiB",
		doubling:                            "more than 100000 options",

		"build --config=a\nbuild:a --config=b\nbuild:b --config=a": ".bazelrc:3: config cycle: a uses b uses a",
	} {
		if _, err := load(t, files{".bazelrc": rc}, "build"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", rc, err, want)
		}
	}
}

func TestSplit(t *testing.T) {
	got := bazelrc.Split(strings.Fields("--output_base test --batch test //a --test_filter -x -s //b -- //c -//d"))
	want := bazelrc.CommandLine{
		Startup: []string{"--output_base", "test", "--batch"}, Command: "test",
		Flags: []string{"--test_filter", "-x", "-s"}, Targets: []string{"//a", "//b"}, Rest: []string{"//c", "-//d"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("build:a --x='1 2' \\\n -c opt # c\nbuild --config a --enable_platform_specific_config", `a "b" \#`)
	f.Add("build - -- \\", "'")
	f.Fuzz(func(t *testing.T, rc, value string) {
		if strings.Contains(rc, "import") || strings.Contains(value, "\n") {
			t.Skip()
		}
		reader := bazelrc.Reader{Dir: "/w", Workspace: "/w", Overlay: files{
			"/w/.bazelrc": rc,
			"/w/quoted":   "test " + bazelrc.Quote("--last="+value),
		}}
		args := append([]string{"--nosystem_rc", "--bazelrc=quoted", "test"}, strings.Fields(rc)...)
		line := bazelrc.Split(args)
		if len(line.Args()) != len(args) {
			t.Errorf("%q became %q", args, line.Args())
		}
		got, err := reader.Load(line)
		if err != nil {
			return
		}
		if last := got.Files.Options.Value("last"); last != value {
			t.Errorf("quoting turned %q into %q", value, last)
		}
	})
}
