package bazel

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
)

// quietQuery is how long a query may take before the user is told what is happening.
const quietQuery = 10 * time.Second

// target is a test as its BUILD file declares it. Bazel shows a wrapper none of this but env.
type target struct {
	label, rule, size, timeout string
	tags                       []string
	// env holds the GPUSHARD_TEST_* variables, from the env attribute or from gpu_test.
	env environ.Env
}

// gpuTestRule is the rule behind gpu_test, and gpuTestNeeds maps its needs to their variables.
const gpuTestRule = "_gpu_test"

var gpuTestNeeds = map[string]string{"gpus": "COUNT", "gpu_memory": "MEMORY", "exclusive": "EXCLUSIVE", "arch": "ARCH"}

// findTests asks Bazel for the tests that the command's patterns name. It loads only their packages,
// which the command would load anyway. With a queryError come the tests of the packages that did load.
func (c *Command) findTests() ([]target, error) {
	expression := testsOf(c.patterns())
	if c.fragment && len(c.patterns()) == 0 {
		expression = "tests(//...)" // the flags may be used for any test
	}
	if expression == "" {
		return nil, nil
	}
	defer time.AfterFunc(quietQuery, func() { c.console.Printf("Bazel is loading the tests' packages, to find their tags") }).Stop()
	flags := []string{
		"--keep_going", "--order_output=no", "--output=streamed_jsonproto",
		"--proto:output_rule_attrs=tags,size,timeout,env,needs", "--noproto:rule_inputs_and_outputs",
	}
	if c.Version.AtLeast(7) {
		flags = append(flags, "--consistent_labels") // as TEST_TARGET spells them
	}
	output, err := c.query(expression, flags...)
	targets, parseErr := parseTargets(output)
	return targets, cmp.Or(err, parseErr)
}

// queryError is a query that Bazel refused. The command itself usually fails for the same reason.
type queryError string

func (e queryError) Error() string { return "'bazel query' failed: " + string(e) }

// query returns what 'bazel query' prints, with packages loaded as the command will load them.
func (c *Command) query(expression string, flags ...string) ([]byte, error) {
	file, rc := filepath.Join(c.state.privateDir(), "query"), filepath.Join(c.state.privateDir(), "query.bazelrc")
	if err := os.WriteFile(file, []byte(expression), 0o600); err != nil {
		return nil, err
	}
	startup := c.Line.Startup
	if switches := c.languageSwitches(); switches != "" {
		if err := os.WriteFile(rc, []byte(switches), 0o600); err != nil {
			return nil, err
		}
		startup = slices.Concat(startup, []string{"--bazelrc=" + rc})
	}
	// It is given our repository too, so that Bazel keeps what it has loaded.
	injection, _ := c.state.repository().injection(c.Version, c.Options)
	var stdout, stderr bytes.Buffer
	program := c.program
	program.Stdout, program.Stderr = &stdout, &stderr
	code, err := program.run(slices.Concat(startup, []string{"query"}, c.loadingFlags(), flags, []string{injection, "--query_file=" + file}))
	if err == nil && code != 0 {
		_, reason, _ := strings.Cut(stderr.String(), "ERROR: ")
		err = queryError(withDetail(fmt.Sprintf("exit code %d", code), reason))
	}
	return stdout.Bytes(), err
}

// loadingFlags repeats the run's flags that decide how packages load. A query inherits none from
// "build" lines, and without them would see other targets and fetch repositories again.
func (c *Command) loadingFlags() []string {
	names := strings.Fields(`allow_yanked_versions check_direct_dependencies credential_helper deleted_packages distdir
		downloader_config enable_bzlmod enable_workspace experimental_cc_shared_library experimental_downloader_config
		experimental_google_legacy_api experimental_repo_remote_exec ignore_dev_dependency incompatible_autoload_externally
		incompatible_disallow_empty_glob inject_repository lockfile_mode override_module override_repository package_path
		registry repo_env repository_cache vendor_dir`)
	var inherited, flags []string
	for _, option := range c.Options {
		switch {
		case slices.Contains(names, option.Name):
			flags = append(flags, "--"+option.Name+"="+option.Value)
		case option.Name == "action_env" && !c.Version.AtLeast(9):
			inherited = append(inherited, "--repo_env="+option.Value) // repository rules see these too, beneath --repo_env
		}
	}
	return append(inherited, flags...)
}

// languageSwitches returns rc lines for the run's --incompatible_* and --experimental_* switches.
// Many change how Starlark is read, so a query without them would make Bazel load and analyse
// everything again. On a "common" line, those that a query does not take are ignored.
func (c *Command) languageSwitches() string {
	var lines strings.Builder
	for _, option := range c.Options {
		isSwitch := option.Value == "true" || option.Value == "false"
		if isSwitch && c.Version.AtLeast(6, 3) && (strings.HasPrefix(option.Name, "incompatible_") || strings.HasPrefix(option.Name, "experimental_")) {
			fmt.Fprintf(&lines, "common %s\n", bazelrc.Quote(flagText(option)))
		}
	}
	return lines.String()
}

// flagText spells an option as a flag again.
func flagText(option bazelrc.Option) string {
	if option.Value == "true" && !bazelrc.TakesValue(option.Name) && !bazelrc.IsLabel(option.Name) {
		return "--" + option.Name
	}
	return "--" + option.Name + "=" + option.Value
}

func parseTargets(output []byte) (targets []target, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(output)); ; {
		var entry struct {
			Rule struct {
				Name, RuleClass string
				Attribute       []struct {
					Name, StringValue string
					StringListValue   []string
					StringDictValue   []struct{ Key, Value string }
				}
			}
		}
		if err := decoder.Decode(&entry); err == io.EOF {
			slices.SortFunc(targets, func(a, b target) int { return strings.Compare(a.label, b.label) })
			return targets, nil
		} else if err != nil {
			return nil, queryError("its output is not JSON: " + err.Error())
		}
		t := target{label: plainLabel(entry.Rule.Name), rule: entry.Rule.RuleClass}
		for _, attribute := range entry.Rule.Attribute {
			switch attribute.Name {
			case "tags":
				t.tags = attribute.StringListValue
			case "size":
				t.size = attribute.StringValue
			case "timeout":
				t.timeout = attribute.StringValue
			}
			for _, pair := range attribute.StringDictValue {
				if attribute.Name == "needs" && t.rule == gpuTestRule {
					t.env = t.env.With(needsPrefix+gpuTestNeeds[pair.Key], pair.Value)
				} else if attribute.Name == "env" && strings.HasPrefix(pair.Key, needsPrefix) {
					t.env = t.env.With(pair.Key, pair.Value)
				}
			}
		}
		targets = append(targets, t)
	}
}

// plainLabel gives one spelling to a label, which Bazel's releases start with none, one or two @.
func plainLabel(label string) string {
	if label = strings.TrimLeft(label, "@"); strings.HasPrefix(label, "//") {
		return label
	}
	return "@" + label
}
