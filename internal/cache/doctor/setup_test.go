package doctor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/cache/doctor"
)

func setUp(t *testing.T, request doctor.Request, choices doctor.Choices) (plan *doctor.Plan, changed []string) {
	t.Helper()
	plan, err := doctor.PlanSetup(t.Context(), request, choices)
	if err == nil {
		changed, err = plan.Write()
	}
	if err != nil {
		t.Fatal(err)
	}
	return plan, changed
}

func TestSetup(t *testing.T) {
	for _, test := range []struct {
		name        string
		files       files
		request     doctor.Request
		choices     doctor.Choices
		lines, left string
	}{
		{name: "nothing to do", files: files{".bazelrc": clean}},
		{
			name: "no rc file", files: files{".bazelversion": "7.4.1"},
			lines: "build --incompatible_strict_action_env; common --repository_cache=~/.cache/bazel-repository-cache; " +
				"build --disk_cache=~/.cache/bazel-disk-cache; build --experimental_disk_cache_gc_max_size=50G",
		},
		{
			name: "a chosen cache", files: files{".bazelrc": sound + "build -k \\"}, choices: doctor.Choices{Cache: "/a b"},
			lines: `build "--disk_cache=/a b"`,
		},
		{
			name:    "an endpoint comes with its flags",
			files:   files{".bazelrc": sound + "build:r -k\ntest:r --remote_executor=host:1 --tls_client_key=/k --noremote_upload_local_results --jobs=99"},
			request: doctor.Request{Configs: []string{"r"}},
			lines:   "build:r --remote_cache=grpcs://host:1; build:r --tls_client_key=/k; build:r --remote_upload_local_results=false",
			left:    "warning not-uploaded gpushard-cache.bazelrc:4",
		},
		{
			name:  "overrides stay in their section",
			files: files{".bazelrc": clean + "build:ci --action_env=TMPDIR\ntest --stamp", ci: job("bazel test --config=ci")},
			lines: "build:ci --action_env=TMPDIR=/tmp; test --nostamp",
		},
		{
			name: "uploads on request", files: files{".bazelrc": clean + "build --noremote_upload_local_results"},
			choices: doctor.Choices{Upload: true}, lines: "build --remote_upload_local_results",
		},
		{
			name: "a later file wins", files: files{".bazelrc": clean, "late": "build --stamp"},
			request: doctor.Request{Bazelrcs: []string{"late"}}, left: "warning stamp late:1",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			request := in(t, test.files, test.request)
			plan, changed := setUp(t, request, test.choices)
			got := []string{strings.Join(plan.Lines, "; "), summary(plan.Remaining), summary(examine(t, request).Findings)}
			if diff := cmp.Diff([]string{test.lines, test.left, test.left}, got); diff != "" {
				t.Error(diff)
			}
			if test.lines == "" && len(changed) > 0 {
				t.Errorf("wrote %v with nothing to add", changed)
			}
			if rc, _ := os.ReadFile(filepath.Join(request.Dir, ".bazelrc")); !strings.HasPrefix(string(rc), test.files[".bazelrc"]) {
				t.Errorf(".bazelrc became %q", rc)
			}
			if _, changed := setUp(t, request, test.choices); len(changed) > 0 {
				t.Errorf("a second run wrote %v", changed)
			}
		})
	}
}

func TestSetupKeepsEarlierLines(t *testing.T) {
	request := in(t, files{".bazelrc": sound + "build:ci --stamp", doctor.SetupFile: "build --disk_cache=/mine"}, doctor.Request{Configs: []string{"ci"}})
	setUp(t, request, doctor.Choices{})
	request.Configs = nil
	setUp(t, request, doctor.Choices{Cache: "https://cache.invalid"})
	got, _ := os.ReadFile(filepath.Join(request.Dir, doctor.SetupFile))
	if diff := cmp.Diff("build --disk_cache=/mine\n\nbuild:ci --nostamp\n\nbuild --remote_cache=https://cache.invalid\n", string(got)); diff != "" {
		t.Error(diff)
	}
}

func TestSetupRefusesABadCache(t *testing.T) {
	for _, cache := range []string{"https://me:hunter2@cache.invalid", "me:hunter2@host", "ftp://host", "/a\nbuild --stamp"} {
		_, err := doctor.PlanSetup(t.Context(), in(t, files{}, doctor.Request{}), doctor.Choices{Cache: cache})
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", cache, err)
		}
	}
}
