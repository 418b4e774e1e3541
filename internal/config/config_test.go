package config_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
)

// load reads settings from a folder below a workspace root that holds file.
func load(t testing.TB, file string, env environ.Env, args ...string) (config.Settings, error) {
	t.Helper()
	root := t.TempDir()
	if err := os.MkdirAll(filepath.Join(root, "sub"), 0o777); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{"MODULE.bazel": "", config.FileName: file} {
		if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := config.AddFlags(set, config.RunFlags, config.Plain)
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags.Load(env, filepath.Join(root, "sub"))
}

func mustLoad(t *testing.T, file string, env environ.Env, args ...string) config.Settings {
	t.Helper()
	settings, err := load(t, file, env, args...)
	if err != nil {
		t.Fatal(err)
	}
	settings.File = ""
	return settings
}

const sample = `jobs-per-gpu = 4
gpus = [0, "2-3"]

[[test]]
match = "//xla/collectives/..."
count = 2
timeout = 90

[[test]]
match = ["//xla/collectives:big"]
count = "all"
memory = "1.5 GB"

[[workaround]]
name = "scan"
match = "//tests:attn"
cases = "Context*:A::b"
env-append = { XLA_FLAGS = "--x" }
reason = "crash"
expires = 2027-03-01
`

func TestPrecedence(t *testing.T) {
	for _, c := range []struct {
		env  environ.Env
		args []string
		want int
	}{
		{nil, nil, 4},
		{environ.Env{"GPUSHARD_JOBS_PER_GPU="}, nil, 4},
		{environ.Env{"TF_TESTS_PER_GPU=5"}, nil, 5},
		{environ.Env{"JAX_TESTS_PER_ACCELERATOR=5", "GPUSHARD_JOBS_PER_GPU=6"}, nil, 6},
		{environ.Env{"GPUSHARD_JOBS_PER_GPU=6"}, []string{"--jobs-per-gpu=7"}, 7},
	} {
		if got := mustLoad(t, sample, c.env, c.args...).JobsPerGPU; got != c.want {
			t.Errorf("%q %q: got %d, want %d", c.env, c.args, got, c.want)
		}
	}
}

func TestATestsOwnNeedsBeatEverything(t *testing.T) {
	settings := mustLoad(t, sample, nil, "--count=3", "--exclusive")
	for _, c := range []struct {
		name string
		env  environ.Env
		want config.Needs
	}{
		{"//other:test", nil, config.Needs{Count: 3}},
		{"//xla/collectives/sub:t", nil, config.Needs{Count: 2, Timeout: 90 * time.Second}},
		{"//xla/collectives:big", nil, config.Needs{Count: config.CountAll, Memory: 1536 << 20, Timeout: 90 * time.Second}},
		{"//xla/collectives:t", environ.Env{"GPUSHARD_TEST_COUNT=0"}, config.Needs{Timeout: 90 * time.Second}},
	} {
		got, err := settings.NeedsFor(c.name, c.env)
		c.want.Exclusive, c.want.JobsPerGPU = true, 4
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", c.name, err, diff)
		}
	}
}

func TestFilesAsWindowsSavesThemAndJSONChangeNothing(t *testing.T) {
	want := mustLoad(t, sample, nil)
	if want.GPUs != "0,2-3" || !cmp.Equal(want.Workarounds[0].Cases, []string{"Context*", "A.b"}) {
		t.Fatalf("misread: %+v", want)
	}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00"
	for _, file := range []string{"\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), utf16} {
		if diff := cmp.Diff(want, mustLoad(t, file, nil)); diff != "" {
			t.Error(diff)
		}
	}
	var back config.Settings
	data, _ := json.Marshal(want)
	if err := json.Unmarshal(data, &back); err != nil || !cmp.Equal(want, back) {
		t.Errorf("%v\n%s", err, cmp.Diff(want, back))
	}
}

func TestErrorsNameTheLineAndTheFix(t *testing.T) {
	const workaround = "[[workaround]]\nname='w'\nmatch='x'\n"
	for file, want := range map[string]string{
		"\njobs_per_gpu = 4":                               `gpushard.toml:2: unknown key "jobs_per_gpu"; the nearest valid one is "jobs-per-gpu"`,
		"\r\n\r\njobs-per-gpu = 0\r\n":                     `:3: jobs-per-gpu: "0" is not a whole number from 1`,
		"count=1\n[[tests]]\nmatch='a'":                    `:2: unknown key "tests"; the nearest valid one is "test"`,
		"[[test]]\nmatch='a'\n[[test]]\nmatch='b'\ncont=2": `:5: unknown key "cont" in [[test]]; the nearest valid one is "count"`,
		"[[test]]\nmatch='a'\ncount='al'":                  `:3: count: "al" is not a whole number from 0 to 1024, or "all"`,
		"[[test]]\nmatch='a'\ngpus=2":                      `:3: unknown key "gpus" in [[test]]; the number of GPUs is "count"`,
		"\n[[test]]\ncount=2":                              `:2: [[test]] selects no test`,
		"\n[test]\nmatch='a'":                              `:2: test must be written as [[test]]`,
		"memory = 20":                                      `:1: memory: "20" has no unit; write 20MiB or 20GiB`,
		"memory = '20 bits'":                               `is not a size`,
		"wait = 'soon'":                                    `is not a duration`,
		"\narch = gfx942":                                  `gpushard.toml:2: `,
		"\ncount =\u00a01":                                 `:2: this line has a no-break space`,
		"count = 1\ncount = 2":                             `gpushard.toml:2: `,
		"[[pattern]]\nregex='('\ncause='device'":           `:2: regex: `,
		"[[pattern]]\nregex='a'\ncause='devise'":           `:3: cause "devise" is not one of device, crowding, setup, test; the nearest is "device"`,
		workaround + "expires=2027-01-01":                  `:1: [[workaround]] needs reason`,
		workaround + "reason='r'":                          `:1: [[workaround]] needs expires`,
		workaround + "reason='r'\nexpires='01/02/2027'":    `:5: expires: "01/02/2027" is not a date`,
		workaround + "reason='r'\nexpires=2027-01-01":      `changes nothing`,
		workaround + "reason='r'\nexpires=2027-01-01\n[workaround.env]\nHIP_VISIBLE_DEVICES=1": `:6: env: HIP_VISIBLE_DEVICES would take a test outside its lease`,
		strings.Repeat("#", 1<<20+1): `over the 1 MiB limit`,
	} {
		if _, err := load(t, file, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q:\n got %v\nwant %s", file, err, want)
		}
	}
}

func TestSelector(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"//...", "//:t", true},
		{"//...", "@other//a:t", false},
		{"//a/...", "//a:t", true},
		{"//a/...", "//ab:t", false},
		{"//a/...:*_gpu", "@@//a/b:t_gpu", true},
		{"//a:all", "//a:t", true},
		{"//a:all", "//a/b:t", false},
		{"//a/b", "//a/b:b", true},
		{"//a/b", "//a/b:c", false},
		{"//a:t", "//a:t (shard 1 of 2)", true},
		{"@xla//a:t*", "@@xla//a:t2", true},
		{"*multi*", "MLIR :: dir/multi.mlir", true},
		{"dir/**/x.mlir", "MLIR :: dir/x.mlir", true},
		{"MLIR :: dir/*", "MLIR :: dir/sub/x.mlir", true},
		{"dir/*", "MLIR :: other/dir/x.mlir", false},
		{"pytest", "pytest -k a", true},
		{"case[1", "case[1", true},
	} {
		if got := (config.Selector{Match: []string{c.pattern}}).Matches(c.name); got != c.want {
			t.Errorf("%q on %q: got %t", c.pattern, c.name, got)
		}
	}
}

func TestAWorkaroundIsInDateOnItsLastDay(t *testing.T) {
	w := config.Workaround{Expires: "2027-03-01"}
	midnight := time.Date(2027, 3, 2, 0, 0, 0, 0, time.UTC)
	if w.Expired(midnight.Add(-time.Second)) || !w.Expired(midnight) {
		t.Error("it does not expire at the end of its last day")
	}
}

func FuzzSettingsFile(f *testing.F) {
	f.Add(sample)
	f.Add("test = [{match = 'a', cont = 1}]\n'' = 1")
	f.Fuzz(func(t *testing.T, file string) {
		settings, err := load(t, file, nil)
		if err != nil {
			if !strings.Contains(err.Error(), config.FileName) {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		if _, err := settings.NeedsFor("//xla/collectives:big", nil); err != nil {
			t.Fatalf("a rule that loaded cannot be applied: %v", err)
		}
	})
}
