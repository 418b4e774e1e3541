package cachedoctor_test

import (
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
)

// runBazel leaves no server behind.
func runBazel(t *testing.T, version, workspace string, env environ.Env, args ...string) harness.Result {
	t.Helper()
	startup := []string{harness.Bazel(t, version), "--batch", "--host_jvm_args=-XX:TieredStopAtLevel=1", "--output_base=" + harness.Dir(t)}
	return harness.Run(t, workspace, env, slices.Concat(startup, args)...)
}

// bazelOptions runs a command with no targets, and returns its canonical options from the build events.
func bazelOptions(t *testing.T, version, workspace string, env environ.Env, args ...string) bazelrc.Options {
	t.Helper()
	events := filepath.Join(harness.Dir(t), "events.json")
	result := runBazel(t, version, workspace, env, append(args, "--build_event_json_file="+events)...)
	const noTests = 4
	if result.Code != noTests {
		result.Want(t, 0)
	}
	var options bazelrc.Options
	for line := range strings.Lines(harness.ReadFile(t, events)) {
		var event struct {
			StructuredCommandLine struct {
				CommandLineLabel string
				Sections         []struct {
					OptionList struct {
						Option []struct{ OptionName, OptionValue string }
					}
				}
			}
		}
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatal(err)
		}
		for _, section := range event.StructuredCommandLine.Sections {
			for _, option := range section.OptionList.Option {
				if event.StructuredCommandLine.CommandLineLabel == "canonical" {
					options = append(options, bazelrc.Option{Name: option.OptionName, Value: option.OptionValue})
				}
			}
		}
	}
	return options
}

func TestOptionsMatchBazel(t *testing.T) {
	// Each --copt marks a place in the order.
	workspace, env := newWorkspace(t, map[string]string{
		".bazelrc": `test --copt=test --config=outer --copt=after-config
build --copt build -c opt --stamp -j 3
common --copt=common
always --copt=always
run --copt=run
build --copt='single # quoted' --copt="it's" --copt='a\'b' --copt=cut#comment
# a continued comment \
build --copt=swallowed
build --copt=con\
tinued \
    --copt "" next-word --copt='unclosed quote
import %workspace%/imported
try-import %workspace%/missing
test:outer --copt=test:outer
build:outer --copt=build:outer --config=inner --nostamp
common:inner --copt=common:inner
build:unused --copt=unused
build:linux --copt=linux --experimental_strict_action_env
build:macos --copt=macos
build --enable_platform_specific_config --copt=after-platform
`,
		"imported":         "build --copt=imported\r\ncommon --copt=imported-common -k\r\n",
		"../home/.bazelrc": "build --copt=home --jobs=5\nbuild:late --copt=home:late\n",
		"sub/given":        "build --copt=given\nimport relative\n",
		"sub/relative":     "test:late --copt=relative --remote_download_minimal\n",
		"sub/variable":     "build --copt=variable\n",
	})
	dir := filepath.Join(workspace, "sub")
	args := strings.Fields("--bazelrc given test --copt first --config late -k- --copt=last")
	for _, version := range []string{harness.Bazel7, harness.Bazel9} {
		t.Run(version, func(t *testing.T) {
			env := env.With("BAZELRC", filepath.Join(dir, "variable")).With("USE_BAZEL_VERSION", version)
			want := bazelOptions(t, version, dir, env, args...)
			got, err := bazelrc.Reader{Dir: dir, Env: env}.Load(bazelrc.Split(args))
			if err != nil {
				t.Fatal(err)
			}
			view := func(o bazelrc.Options) []any {
				return []any{
					o.Values("copt"), o.Value("compilation_mode"), o.Value("jobs"), o.Value("remote_download_outputs"),
					o.Bool("stamp", true), o.Bool("keep_going", true), o.Bool("incompatible_strict_action_env", false),
				}
			}
			if diff := cmp.Diff(view(want), view(got.Options)); diff != "" {
				t.Errorf("-Bazel +ours:\n%s", diff)
			}
		})
	}
}

func TestValuedFlagsMatchBazel(t *testing.T) {
	workspace, env := newWorkspace(t, nil)
	out := runBazel(t, harness.Bazel9, workspace, env, "help", "flags-as-proto").Want(t, 0).Stdout
	flags, err := base64.StdEncoding.DecodeString(strings.TrimSpace(out))
	if err != nil || len(flags) == 0 {
		t.Fatalf("no list of flags: %v", err)
	}
	const nameField, requiresValueField = 1, 10
	for len(flags) > 0 {
		_, _, tag := protowire.ConsumeTag(flags)
		flag, size := protowire.ConsumeBytes(flags[tag:])
		flags = flags[tag+size:]
		var name string
		var valued bool
		for len(flag) > 0 {
			number, _, size := protowire.ConsumeField(flag)
			switch number {
			case nameField:
				name, _ = protowire.ConsumeString(flag[1:])
			case requiresValueField:
				valued = flag[1] == 1
			}
			flag = flag[size:]
		}
		if bazelrc.TakesValue(name) != valued {
			t.Errorf("--%s takes a value: %t; correct internal/format/bazelrc/valued_flags.txt", name, valued)
		}
	}
}
