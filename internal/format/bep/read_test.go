package bep_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/format/bep"
)

const started = `{"id":{"started":{}},"started":{"command":"test"}}` + "\n"

// recorded returns events from Bazel 7.7.1, less those that name the machine.
func recorded(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/bazel7.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func read(t *testing.T, events string) *bep.Build {
	t.Helper()
	build, err := bep.Read(strings.NewReader(events))
	if err != nil {
		t.Fatal(err)
	}
	return build
}

func TestReadsARealBuild(t *testing.T) {
	build := read(t, string(recorded(t)))
	targets := map[string]string{}
	for _, target := range build.Targets {
		targets[target.Label] = fmt.Sprintf("test=%t built=%t status=%s aborted=%s planned=%d results=%d",
			target.IsTest, target.Built, target.Status, target.Aborted, len(target.Planned), len(target.Results))
		if target.Label == "//:ok" {
			got := target.Results[0]
			if got.OutputPath("test.xml") != "/ci/ob7/execroot/__main__/bazel-out/k8-fastbuild/testlogs/ok/test.xml" ||
				got.Duration != 110*time.Millisecond || got.Start.IsZero() || got.Cached {
				t.Errorf("result of //:ok = %+v", got)
			}
		}
	}
	want := map[string]string{
		"//:ok":           "test=true built=true status=PASSED aborted= planned=1 results=1",
		"//:sharded":      "test=true built=true status=PASSED aborted= planned=2 results=2",
		"//:bad":          "test=true built=true status=FAILED aborted= planned=1 results=2",
		"//:infra":        "test=true built=true status=FAILED aborted= planned=1 results=2",
		"//:broken":       "test=true built=false status= aborted= planned=0 results=0",
		"//:broken_gen":   "test=false built=false status= aborted= planned=0 results=0",
		"//:incompatible": "test=true built=false status= aborted=SKIPPED planned=0 results=0",
		"//:noanalysis":   "test=false built=false status= aborted=ANALYSIS_FAILURE planned=0 results=0",
	}
	if diff := cmp.Diff(want, targets); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(map[string]int{"linux-sandbox": 14}, build.Runners); diff != "" {
		t.Error(diff)
	}
	if attempts, _ := build.Option("flaky_test_attempts"); attempts != "2" || build.ExitName != "BUILD_FAILURE" || build.Torn {
		t.Errorf("build = %+v", build)
	}
	if strings.Contains(fmt.Sprint(build.Options), "hunter2") {
		t.Error("the client's environment was kept")
	}
	if len(build.CacheErrors) != 2 || !strings.Contains(build.CacheErrors[0].Message, "Connection refused") {
		t.Errorf("cache errors = %v", build.CacheErrors)
	}
}

func TestKeepsWhatPrecedesATornEnd(t *testing.T) {
	data := recorded(t)
	build := read(t, string(data[:bytes.Index(data, []byte(`"overallStatus"`))]))
	if !build.Torn || build.ExitName != "" || build.Runners != nil || len(build.Targets) == 0 {
		t.Errorf("build = %+v", build)
	}
}

func TestRefusesOtherInput(t *testing.T) {
	for _, input := range []string{"", "\x00\x01", `{"commandArgs":[]}`, "<testsuites/>"} {
		if _, err := bep.Read(strings.NewReader(input)); !errors.Is(err, bep.ErrNotEvents) {
			t.Errorf("Read(%q) = %v", input, err)
		}
	}
	_, err := bep.Read(strings.NewReader(started + "secret\n" + started))
	if err == nil || err.Error() != "line 2 is not a build event" {
		t.Errorf("damage in the middle gave %v", err)
	}
}

func TestFindsCacheErrorsAmongTerminalCodes(t *testing.T) {
	progress := `{"id":{"progress":{}},"progress":{"stderr":"` +
		`\r\u001b[1A\u001b[K\u001b[35mWARNING: \u001b[0mRemote Cache: 401 Unauthorized\n` +
		`(10:00:00) WARNING: Remote Cache: 2 errors during bulk transfer:\njava.io.IOException: 413\n` +
		`INFO: 3 processes: 3 remote cache hit.\nWARNING: something else\n"}}` + "\n"
	want := []bep.CacheError{
		{Message: "WARNING: Remote Cache: 401 Unauthorized", Count: 2},
		{Message: "WARNING: Remote Cache: 2 errors during bulk transfer: java.io.IOException: 413", Count: 2},
	}
	if diff := cmp.Diff(want, read(t, started+progress+progress).CacheErrors); diff != "" {
		t.Error(diff)
	}
}

func TestOutputPath(t *testing.T) {
	result := bep.TestResult{Outputs: map[string]string{"local": "file:///a%20b/c", "remote": "bytestream://cache/blobs/00/1"}}
	for name, want := range map[string]string{"local": "/a b/c", "remote": "", "absent": ""} {
		if got := result.OutputPath(name); got != want {
			t.Errorf("OutputPath(%q) = %q, want %q", name, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(recorded(f))
	f.Add([]byte("\x04\x0a\x02\x1a\x00\x06\x52\x04\x28\x63\x52\x00\x09"))
	f.Add([]byte(started + `{"id":{"testResult":{}},"testResult":{}}` + "\n{"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if build, err := bep.Read(bytes.NewReader(data)); (build == nil) == (err == nil) {
			t.Errorf("Read = %v, %v", build, err)
		}
	})
}
