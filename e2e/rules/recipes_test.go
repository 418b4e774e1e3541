package rules_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"gpushard/e2e/harness"
)

func TestWorkflowsPassActionlint(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(harness.Root(t), "examples", "github", "*.yml"))
	if len(files) == 0 {
		t.Fatal("no workflow found")
	}
	harness.Run(t, harness.Root(t), os.Environ(), append([]string{harness.Tool(t, "actionlint")}, files...)...).Want(t, 0)
}

// TestRecipes runs the shell steps of the CI recipes in a shallow clone of examples/bazel.
func TestRecipes(t *testing.T) {
	examples, root := filepath.Join(harness.Root(t), "examples"), harness.Dir(t)
	workflow := harness.ReadFile(t, filepath.Join(examples, "github", "test.yml"))
	harness.WriteFiles(t, root, map[string]string{
		"origin/.github/workflows/test.yml": workflow,
		".bazelrc":                          "startup --output_base=" + root + "/out --max_idle_secs=300 --host_jvm_args=-XX:TieredStopAtLevel=1",
	})
	bazel, summary := harness.Bazel(t, harness.Bazel7), filepath.Join(root, "summary.md")
	env := harness.Env(t).With("HOME", root).With("GPUSHARD_SIMULATE", "4xgfx942").With("RUNNER_TEMP", root).
		With("GITHUB_STEP_SUMMARY", summary).With("GPUSHARD_CACHE", filepath.Join(root, "cache"))
	env = env.With("PATH", filepath.Dir(bazel)+":"+env.Get("PATH"))
	harness.Run(t, root, env, "bash", "-ec", `cp -R "$0/." origin; cd origin; git init -q; git add .
		git -c user.name=ci -c user.email=ci commit -qm one; git clone -q --depth 1 "file://$PWD" ../clone`, filepath.Join(examples, "bazel")).Want(t, 0)
	clone := filepath.Join(root, "clone")
	t.Cleanup(func() { harness.Run(t, clone, env, bazel, "shutdown") })
	wantFiles := func(t *testing.T, pattern string) {
		t.Helper()
		if found, _ := filepath.Glob(pattern); len(found) == 0 {
			t.Errorf("nothing to publish at %s", pattern)
		}
	}

	t.Run("GitHub", func(t *testing.T) {
		var parsed struct {
			Jobs map[string]struct {
				Steps []struct {
					Run  string
					With struct{ Path string }
				}
			}
		}
		if err := yaml.Unmarshal([]byte(workflow), &parsed); err != nil {
			t.Fatal(err)
		}
		for _, step := range parsed.Jobs["test"].Steps {
			harness.Run(t, clone, env, "bash", "-ec", step.Run).Want(t, 0)
			for pattern := range strings.FieldsSeq(strings.ReplaceAll(step.With.Path, "${{ runner.temp }}", root)) {
				wantFiles(t, pattern)
			}
		}
		if text := harness.ReadFile(t, summary); !strings.Contains(text, "hit rate") {
			t.Errorf("the job summary has no hit rate:\n%s", text)
		}
		harness.Run(t, clone, env, "gpushard", "cache", "doctor").Want(t, 0)
	})

	t.Run("Jenkins", func(t *testing.T) {
		harness.Run(t, clone, env, bazel, "clean").Want(t, 0)
		var last harness.Result
		steps := regexp.MustCompile(`(sh|junit|archiveArtifacts) '(.*)'`)
		for _, step := range steps.FindAllStringSubmatch(harness.ReadFile(t, filepath.Join(examples, "jenkins", "Jenkinsfile")), -1) {
			if step[1] == "sh" {
				last = harness.Run(t, clone, env, "sh", "-ec", step[2]).Want(t, 0)
				continue
			}
			for pattern := range strings.SplitSeq(step[2], ", ") {
				wantFiles(t, filepath.Join(clone, pattern))
			}
		}
		last.Want(t, 0, "100% hit rate")
	})
}
