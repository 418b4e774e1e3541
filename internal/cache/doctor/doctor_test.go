package doctor_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/doctor"
)

type files = map[string]string

const (
	// sound has no fault but the lack of a cache, and clean has none. Each is one line.
	sound = "build --incompatible_strict_action_env --repository_cache=/r\n"
	clean = "build --incompatible_strict_action_env --repository_cache=/r --remote_cache=grpcs://cache.invalid\n"

	ci = ".github/workflows/ci.yml"
)

// job returns a workflow whose steps run the commands. The first is on line 5.
func job(commands ...string) string {
	return "jobs:\n  ci:\n    runs-on: self-hosted\n    steps:\n      - run: " + strings.Join(commands, "\n      - run: ") + "\n"
}

// in returns request, aimed at a new workspace that holds the files.
func in(t *testing.T, tree files, request doctor.Request) doctor.Request {
	t.Helper()
	dir := t.TempDir()
	request.Dir, request.Env = filepath.Join(dir, "w"), environ.Env{"HOME=" + dir + "/home"}
	tree["WORKSPACE"] = ""
	for name, content := range tree {
		path := filepath.Join(request.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return request
}

func summary(findings []doctor.Finding) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s %s", f.Severity, f.Kind, filepath.Base(f.Where())))
	}
	return strings.Join(lines, ", ")
}

func examine(t *testing.T, request doctor.Request) doctor.Report {
	t.Helper()
	report, err := doctor.Examine(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestRCFindings(t *testing.T) {
	for rc, want := range map[string]string{
		"":    "error no-cache .bazelrc, warning env .bazelrc, info no-repository-cache .bazelrc",
		clean: "",

		sound + "test --remote_cache=grpc://c":                                           "error no-cache .bazelrc:2",
		sound + "build --disk_cache=/d\ntest --remote_executor=grpc://c":                 "error no-cache .bazelrc:3",
		sound + "build:r --remote_cache=grpc://c\ntest --config=r --config=q\ntest:q -k": "error no-cache .bazelrc:3",

		clean + "build --remote_cache=":                                  "error no-cache .bazelrc:2",
		clean + "build --noremote_accept_cached":                         "warning no-cache .bazelrc:2",
		clean + "build --noexperimental_strict_action_env":               "warning env .bazelrc:2",
		clean + "build --action_env PATH\ntest --test_env=GITHUB_RUN_ID": "warning env .bazelrc:2, warning env .bazelrc:3",
		clean + "build --action_env=CC --test_env=XLA_FLAGS":             "info env .bazelrc:2",
		clean + "build --remote_upload_local_results=false":              "warning not-uploaded .bazelrc:2",
		clean + "build --stamp":                                          "warning stamp .bazelrc:2",
		clean + "test --test_env=HIP_VISIBLE_DEVICES=0,1":                "warning device-index .bazelrc:2",
		clean + "test --run_under='/opt/wrap.sh -v'":                     "warning unkeyed-wrapper .bazelrc:2",
		clean + "build --repository_cache=":                              "warning no-repository-cache .bazelrc:2",

		clean + "build --noremote_upload_local_results\nbuild:ci --remote_upload_local_results": "info not-uploaded .bazelrc:2",

		// None of these is a fault.
		clean + "# build --stamp\nbuild -k # --action_env=PATH":                                          "",
		clean + "build:release --stamp --action_env=PATH --remote_cache=":                                "",
		clean + "build --stamp --action_env=PATH\nbuild --nostamp --action_env=PATH=/bin":                "",
		clean + "build --action_env=USER --action_env==USER":                                             "",
		clean + "test --run_under=//tools:wrap --test_env=CUDA_VISIBLE_DEVICES=":                         "",
		clean + "build --copt=-DHAVE_KEY=1 --remote_default_exec_properties=cache-silo-key=abcdef":       "",
		clean + "build --tls_client_key=/k --test_env=API_TOKEN --remote_header=x-team=compilers":        "",
		clean + "build --repo_env=GOOGLE_APPLICATION_CREDENTIALS=/k --repo_env=SRC=ssh://git@host/x.git": "",
	} {
		got := summary(examine(t, in(t, files{".bazelrc": rc}, doctor.Request{})).Findings)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s\n%s", rc, diff)
		}
	}
}

func TestRequests(t *testing.T) {
	tree := files{
		".bazelrc":      "build --repository_cache=/r\ntest:only --remote_cache=grpc://c",
		".bazelversion": "9.0.0",
		"ci.bazelrc":    "build:rbe --jobs=9\ntest:rbe --remote_executor=grpc://c",
	}
	for _, test := range []struct {
		request doctor.Request
		want    string
	}{
		{doctor.Request{Command: "test", Configs: []string{"rbe"}, Bazelrcs: []string{"ci.bazelrc"}}, ""},
		{doctor.Request{Command: "build", Configs: []string{"rbe"}, Bazelrcs: []string{"ci.bazelrc"}}, "error no-cache ci.bazelrc:2"},
		{doctor.Request{Command: "build", Configs: []string{"only"}}, "error no-cache .bazelrc:2"},
		{doctor.Request{Configs: []string{"only"}}, ""},
		{doctor.Request{Configs: []string{"rbe"}}, `the command line: no rc file defines config "rbe" for test; check the name, or name its file with --bazelrc`},
		{doctor.Request{Command: "query"}, `--command is "query"; use build or test`},
	} {
		report, err := doctor.Examine(t.Context(), in(t, tree, test.request))
		got := summary(report.Findings)
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%+v: got %q, want %q", test.request, got, test.want)
		}
	}
}

func TestJobFindings(t *testing.T) {
	const remote = sound + "build:ci --remote_cache=grpc://c\n"
	for _, test := range []struct{ name, rc, workflow, want string }{
		{"a cache only for CI", remote, job("bazel test --config=ci //..."), ""},
		{"a job without it", remote, job("bazel test --config ci //...", "bazel build //..."), "error no-cache ci.yml:6"},
		{"a build under a test config", sound + "build:ci -k\ntest:ci --remote_cache=grpc://c", job("bazel build --config=ci"), "error no-cache .bazelrc:3"},
		{"no actions", remote, job("bazel query //...", "bazel build --nobuild //...", "bazel build --config=ci"), ""},
		{"unknown flags", remote, job("bazel build $FLAGS --action_env=PATH"), "warning env ci.yml:5"},
		{"rc lines from the job", sound, job(`echo "build --remote_cache=${{ secrets.URL }} --stamp" >> .bazelrc`, "bazel test"), "warning stamp ci.yml:5"},
		{"gpushard brings a cache", sound, job("gpushard bazel --gpus 0,1 test //..."), ""},
		{"one writer", clean + "build --noremote_upload_local_results", job("bazel test", "bazel test --remote_upload_local_results"), ""},
		{"no writer", clean, job("bazel test --noremote_upload_local_results"), "warning not-uploaded ci.yml:5"},
		{"a release", clean, job("bazel build --stamp //:release"), ""},
		{"a volatile value", clean, job("bazel build --action_env=A=${{ github.sha }}", "bazel test --test_env=B=$(date)"), "warning env ci.yml:5, warning env ci.yml:6"},
		{"word order", clean, job("bazel test --action_env=X='-a -b'", "bazel test --action_env=X='-b -a'"), "warning env ci.yml:6"},
		{"a disk that is lost", sound + "build --disk_cache=/d", strings.Replace(job("bazel build"), "self-hosted", "ubuntu-24.04", 1), "info no-cache ci.yml:5"},
		{"history", clean, job("git fetch --unshallow", "git clone --depth 1 x"), "warning slow-checkout ci.yml:5"},
	} {
		t.Run(test.name, func(t *testing.T) {
			report := examine(t, in(t, files{".bazelrc": test.rc, ci: test.workflow}, doctor.Request{}))
			if diff := cmp.Diff(test.want, summary(report.Findings)); diff != "" {
				t.Error(diff, report.Notes)
			}
		})
	}
}

func TestCredentialsAreFoundAndNeverShown(t *testing.T) {
	for _, line := range []string{
		"test --remote_cache=https://me:hunter2@cache.invalid",
		"test --remote_cache=me:hunter2@cache.invalid",
		"test --remote_cache=https://cache.invalid/?token=hunter2",
		"test --remote_cache=grpc://c --remote_header='Authorization=Bearer hunter2'",
		"build:unused --bes_header x-api-key=hunter2",
		"build --action_env=HF_TOKEN=hunter2",
	} {
		request := in(t, files{".bazelrc": sound + line, "../home/.bazelrc": "build:mine --remote_header=x-api-key=hunter2"}, doctor.Request{})
		report := examine(t, request)
		if got := summary(report.Findings); strings.Count(got, "credentials") != 1 || !strings.Contains(got, "error credentials .bazelrc:2") {
			t.Errorf("%s: found %s", line, got)
		}
		plan, err := doctor.PlanSetup(t.Context(), request, doctor.Choices{})
		shown, _ := json.Marshal([]any{report, plan})
		if err != nil || strings.Contains(string(shown), "hunter2") {
			t.Errorf("%s: %v, %s", line, err, shown)
		}
	}
}

func TestAConfigNamedByAPythonDriver(t *testing.T) {
	request := in(t, files{
		".bazelrc":       sound + "build --disk_cache=/d",
		"ci/rbe.bazelrc": "build:rbe -k\ntest:rbe --remote_executor=grpc://c\nbuild:unnamed -k\ntest:unnamed --remote_cache=grpc://c",
		"ci/run.py":      `run(["bazel", "--bazelrc=ci/rbe.bazelrc", "build", "--config=rbe"])`,
		ci:               job("python3 ci/run.py"),
	}, doctor.Request{})
	if diff := cmp.Diff("warning no-cache rbe.bazelrc:2", summary(examine(t, request).Findings)); diff != "" {
		t.Error(diff)
	}
	if plan, _ := setUp(t, request, doctor.Choices{}); len(plan.Remaining) > 0 {
		t.Errorf("setup left %s", summary(plan.Remaining))
	}
}
