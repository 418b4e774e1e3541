package workflow_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/cache/doctor/workflow"
)

type files = map[string]string

const ci = ".github/workflows/ci.yml"

// read returns a line for each call, checkout and gap. What is unknown shows as "?".
func read(t *testing.T, tree files) []string {
	t.Helper()
	root := t.TempDir()
	for name, content := range tree {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	jobs, gaps := workflow.Read(root)
	var lines []string
	for _, gap := range gaps {
		lines = append(lines, fmt.Sprintf("%s:%d %s: %s", filepath.Base(gap.File), gap.Line, gap.Job, gap.Reason))
	}
	unknown := regexp.MustCompile("\ue000.*?\ue001")
	for _, job := range jobs {
		for _, call := range job.Calls {
			args := unknown.ReplaceAllString(strings.Join(call.Texts(), "|"), "?")
			lines = append(lines, strings.ReplaceAll(fmt.Sprintf("%s:%d %s %s", filepath.Base(call.File), call.Line, call.Dir, args), root, "."))
		}
		for _, checkout := range job.Checkouts {
			lines = append(lines, fmt.Sprintf("%d %s", checkout.Line, checkout.How))
		}
	}
	return lines
}

// step returns a workflow that runs script from line 5 on.
func step(script string) string {
	return "jobs:\n  a:\n    steps:\n    - run: |\n        " + strings.ReplaceAll(script, "\n", "\n        ") + "\n"
}

func TestShell(t *testing.T) {
	for script, want := range map[string]string{
		"# bazel build\necho bazel build\nbazel query x":                                                   "",
		"true\nbazelisk test \\\n --a='x y' \"--b=$X\" //... | tee log":                                    "ci.yml:6 . test|--a=x y|--b=?|//...",
		"F='-a -b'; G=(-c '-d e'); G+=(-f)\nbazel build $F \"${G[@]}\"":                                    "ci.yml:6 . build|-a|-b|-c|-d e|-f",
		"F=-a\nif x; then F=-b; fi\nbazel build $F ${G:--c}":                                               "ci.yml:7 . build|?|-c",
		"(cd a && bazel build)\nsudo timeout 5m bazel run":                                                 "ci.yml:5 ./a build; ci.yml:6 . run",
		"docker exec bazel bash -ec 'bazel test -k'":                                                       "ci.yml:5 . test|-k",
		"b() { bazel \"$@\" -k; }\nfor c in build test; do b $c; done":                                     "ci.yml:5 . build|-k; ci.yml:5 . test|-k",
		"out=$(bazel run //x)\ngpushard bazel --gpus 0 --bazelrc=x test -k":                                "ci.yml:5 . run|//x; ci.yml:6 . --bazelrc=x|test|-k",
		"bazel ${{ inputs.command }}":                                                                      "ci.yml:5 a: Bazel's command is not known until the job runs",
		"if 'hunter2":                                                                                      "ci.yml:5 a: gpushard cannot read the shell syntax here, so none of this script is followed",
		"declare -A a=([x86_64 GNU/Linux]=b\n[arm64 Darwin]=c)\na[x y]=${a[x86_64 GNU/Linux]}\nbazel test": "ci.yml:8 . test",
		"A=aaaaaaaa\n" + strings.Repeat("A=$A$A$A$A\n", 40) + "bazel build $A":                             "ci.yml:3 a: it is too large to follow to its end",
	} {
		if got := strings.Join(read(t, files{ci: step(script)}), "; "); got != want {
			t.Errorf("%s\n got %.200s\nwant %s", script, got, want)
		}
	}
}

func TestJobs(t *testing.T) {
	got := read(t, files{
		ci: `env: {TOOLS: tools}
jobs:
  matrix:
    strategy:
      matrix:
        mode: [{configs: [--config=a, --config=b]}]
        gpu: [mi250, mi300, gone]
        exclude: [{gpu: gone}]
        include: [{gpu: mi300, extra: -k}]
    steps:
      - run: bazel test ${{ join(matrix.mode.configs, ' ') }} --config=${{ matrix.gpu }} ${{ matrix.extra }}
  scripts:
    defaults: {run: {working-directory: xla}}
    steps:
      - uses: actions/checkout@v4
        with: {path: xla, fetch-depth: '0'}
      - uses: actions/checkout@v4
        with: {path: other, repository: a/b, fetch-depth: 0, filter: 'blob:none'}
      - run: echo "SCRIPT=$GITHUB_WORKSPACE/xla/$TOOLS/ci.sh" >> $GITHUB_ENV
      - run: bash "$SCRIPT" --config=c
      - run: python3 tools/build.py
      - run: bazel build
        if: false
      - run: bazel build
        shell: pwsh
      - uses: ./xla/action
        with: {config: d}
`,
		".github/workflows/broken.yaml": "a: [",

		"tools/ci.sh":       "DIR=$(cd \"$(dirname \"${BASH_SOURCE[0]}\")\" && pwd)\nsource $DIR/flags\nbazel --bazelrc=$DIR/rc test $FLAGS \"$@\"\n",
		"tools/flags":       "export FLAGS=-k\n",
		"tools/build.py":    `run(["bazel", "build"])`,
		"action/action.yml": "inputs: {verb: {default: build}}\nruns:\n  steps:\n  - run: bazel ${{ inputs.verb }} --config=${{ inputs.config }}\n",
	})
	want := []string{
		"broken.yaml:0 : yaml: line 1: did not find expected node content",
		"ci.yml:21 scripts: tools/build.py seems to run Bazel but is not a shell script; check its flags with --command, --config and --bazelrc",
		"ci.yml:24 scripts: its shell is pwsh",
		"ci.yml:11 . test|--config=a|--config=b|--config=mi250|?",
		"ci.yml:11 . test|--config=a|--config=b|--config=mi300|-k",
		"ci.sh:3 . --bazelrc=./tools/rc|test|-k|--config=c",
		"action.yml:4 . build|--config=d",
		"16 fetch-depth: 0",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhatCannotBeFollowedIsNamed(t *testing.T) {
	const job = "jobs:\n  a:\n"
	for text, want := range map[string]string{
		step("ci/gone.sh --config=rocm"):                            "ci.yml:5 a: ci/gone.sh is not in this checkout",
		step("timeout 1h bash /opt/ci/test.sh"):                     "ci.yml:5 a: /opt/ci/test.sh is not in this checkout",
		step("$TOOLS/test.sh"):                                      "ci.yml:5 a: the folder of test.sh is not known until the job runs",
		step("${{ inputs.rbe && './a.sh' || './b.sh' }}"):           "ci.yml:5 a: the command is not known until the job runs",
		step("make test"):                                           "ci.yml:5 a: what make runs is not followed",
		step("python3 -u run.py"):                                   "ci.yml:5 a: run.py is not a shell script",
		step("docker run -v /a:/b -e TOKEN=hunter2 $IMAGE"):         "ci.yml:5 a: what the container runs is not followed",
		step("conda run -n ci bazel test"):                          "ci.yml:5 a: conda seems to run Bazel, and is not followed",
		job + "    uses: a/b/.github/workflows/c.yml@v1":            "ci.yml:3 a: the workflow a/b/.github/workflows/c.yml is in another repository",
		job + "    steps: [{uses: a/retry@v1, with: {command: x}}]": "ci.yml:3 a: the action a/retry is not followed",
		job + "    steps: [{uses: ./gone}]":                         "ci.yml:3 a: the action ./gone is not a composite one in this checkout",
		job + "    runs-on: macos-15\n    steps: [{run: x}]":        "ci.yml:0 a: it runs on Windows or macOS",

		step("/opt/rocm/bin/rocminfo\nsudo apt-get install make\npython3 -m pip install x\ndocker pull x"): "",
	} {
		if got := strings.Join(read(t, files{ci: text, "run.py": "import build"}), "; "); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestRecursionEnds(t *testing.T) {
	got := read(t, files{ci: step("./a.sh"), "a.sh": strings.Repeat("./a.sh\n", 9)})
	if diff := cmp.Diff([]string{"ci.yml:3 a: it is too large to follow to its end"}, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(step("f() { cd -; shift; }\nA=(1 [2]=) ; f ${A[0]:-$(pwd)} && bazel test $1 <<E\nx\nE"))
	f.Add("jobs: &j\n  a: {strategy: {matrix: {include: [*j, 1]}}, steps: [{uses: ./}, {run: '${{ matrix.a'}]}")
	f.Fuzz(func(t *testing.T, text string) {
		for _, line := range read(t, files{ci: text}) {
			if strings.HasPrefix(line, "ci.yml:0 .") {
				t.Errorf("a call has no line: %s", line)
			}
		}
	})
}
