package bazel

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
)

func TestTagConventions(t *testing.T) {
	for tags, want := range map[string]int{
		"": 1, "gpu requires-gpu-amd": 1, "multi_gpu": config.CountAll, "gpu multi_gpu_h100": config.CountAll,
		"multiaccelerator": config.CountAll, "multi_gpu requires-gpu-nvidia:2": 2, "resources:gpu:3": 3, "cpu:2": 1,
		"requires-gpu-sm90:8": config.CountAll, // more than the pool has
		"no_gpu":              0, "xla_cpu multi_gpu": 0, "requires-gpu-nvidia:2 jax_test_cpu": 0, "multi_gpus": 1,
	} {
		settings := config.Defaults()
		if needs, _, err := settings.Explain(subject(settings, "//:t", strings.Fields(tags), 4)); err != nil || needs.Count != want {
			t.Errorf("tags %q give %d GPUs, %v; want %d", tags, needs.Count, err, want)
		}
	}
	settings := config.Settings{Needs: config.Needs{Count: 2}}
	if needs, _, _ := settings.Explain(subject(settings, "//:t", []string{"gpu"}, 4)); needs.Count != 2 {
		t.Errorf("the tag gpu turned --count 2 into %d", needs.Count)
	}
}

func TestTimeoutFlag(t *testing.T) {
	for line, want := range map[string]string{
		"test":                           "100060,100300,100900,103600",
		"coverage":                       "100300,100600,101200,103600",
		"coverage --test_timeout=7":      "100007,100007,100007,100007",
		"test --test_timeout=5,-1,-1,90": "100005,100300,100900,100090",
		"test --test_timeout=5,6":        "",
		"test --test_timeout=soon":       "",
	} {
		words := strings.Fields(line)
		if got := strings.TrimPrefix(timeoutFlag(words[0], bazelrc.ParseFlags(words[1:])), "--test_timeout="); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestNeedsPin(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"sources.sh":  "#!/bin/sh\n## not for valgrind runs\n. ./masks.sh\nexec \"$@\"\n",
		"memcheck.sh": "#!/bin/sh\nexec /usr/bin/valgrind --error-exitcode=1 \"$@\"\n",
		"default.sh":  "#!/bin/sh\nexec ${TOOL:-valgrind} \"$@\"\n",
		"variable.sh": "#!/bin/sh\n[ $# = 0 ] || exec \"$COMPUTE_SANITIZER_BIN\" \"$@\"\n",
		"wrap.py":     "os.environ['HIP_VISIBLE_DEVICES'] = '3'\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for wrapper, want := range map[string]bool{
		"./sources.sh": true, "env CUDA_VISIBLE_DEVICES=1": true, "interpreter wrap.py": true,
		"env A=1": false, "./memcheck.sh": false, "./sources.sh compute-sanitizer": false, "cuda-gdb --args": false,
		"./default.sh": false, "./variable.sh": false,
	} {
		if got := needsPin(strings.Fields(wrapper)); got != want {
			t.Errorf("%s: got %t", wrapper, got)
		}
	}
}

// A wrapper may start valgrind from a second script, which needsPin does not read.
func TestPinFailsUnderValgrind(t *testing.T) {
	pin := exec.Command("bash", "-c", pinScript, "pin.sh", "--", "true")
	pin.Env = []string{"LD_PRELOAD=/usr/libexec/valgrind/vgpreload_core-amd64-linux.so"}
	if output, err := pin.CombinedOutput(); err == nil || !strings.Contains(string(output), "not the test") {
		t.Errorf("got %v: %s", err, output)
	}
}

func TestRecordsAreFetchedBesideTheUsersFiles(t *testing.T) {
	got := recordFlags(bazelrc.Version{7, 7}, bazelrc.ParseFlags([]string{"--remote_download_outputs=minimal", "--remote_download_regex=.*so"}))
	if want := `--remote_download_regex=.*so|.*/test\.xml`; len(got) != 1 || got[0] != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBazel8WithModulesOffNeedsNoRepository(t *testing.T) {
	flag, label := repository{dir: "/state/root/gpushard_wrapper"}.injection(bazelrc.Version{8, 7}, bazelrc.ParseFlags([]string{"--noenable_bzlmod", "--enable_workspace"}))
	if flag != "--package_path=%workspace%:/state/root" || label != "//gpushard_wrapper:wrapper" {
		t.Errorf("got %s and %s", flag, label)
	}
}
