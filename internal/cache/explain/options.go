package explain

import (
	"hash/crc32"
	"slices"
	"strings"

	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/bazelrc"
)

const (
	strictFlag  = "incompatible_strict_action_env"
	retriesFlag = "experimental_remote_cache_eviction_retries"
)

func among(name, list string) bool { return slices.Contains(strings.Fields(list), name) }

// shapesCommands picks out the options that can change any action's command line or configuration.
func shapesCommands(name string) bool {
	return strings.HasSuffix(name, "opt") || strings.HasPrefix(name, "//") || strings.HasPrefix(name, "@") ||
		among(strings.TrimPrefix(name, "host_"), "define features compilation_mode cpu platforms platform platform_suffix compiler "+
			"crosstool_top extra_toolchains extra_execution_platforms strip fission dynamic_mode force_pic collect_code_coverage "+
			"repo_env remote_default_exec_properties")
}

// shapesTests picks out the options that change only the commands and variables of tests.
func shapesTests(name string) bool {
	return among(name, "test_arg test_filter test_timeout test_tmpdir test_sharding_strategy runs_per_test run_under")
}

func givesCredentials(name string) bool {
	return among(name, "remote_header remote_cache_header credential_helper tls_client_certificate google_credentials google_default_credentials")
}

// keptOptions returns what a fingerprint keeps of a build's options.
func keptOptions(options bazelrc.Options) (kept []string) {
	for _, option := range options {
		switch name := option.Name; {
		case name == "define" && strings.HasPrefix(option.Value, "gpushard_"): // ours, and only for tests
		case name == "run_under":
			words := slices.DeleteFunc(strings.Fields(option.Value), func(word string) bool { return strings.HasPrefix(word, rulesFlag) })
			kept = append(kept, fingerprint.MaskOption(name, strings.Join(words, " ")))
		case givesCredentials(name):
			kept = append(kept, "--"+name+"=")
		case shapesCommands(name) || shapesTests(name) ||
			among(name, "action_env host_action_env test_env stamp cache_test_results "+strictFlag+" "+retriesFlag):
			kept = append(kept, fingerprint.MaskOption(name, option.Value))
		}
	}
	return kept
}

// inForce is what is known of a build's options, against which all advice is checked.
type inForce struct {
	fingerprint.Setup
	// known is false without build events, and for a fingerprint of format 1.
	known   bool
	version bazelrc.Version
	options bazelrc.Options
}

func inForceOf(facts *fingerprint.Facts) inForce {
	if facts == nil || facts.Setup == nil {
		return inForce{}
	}
	setup := *facts.Setup
	return inForce{setup, setup.Release != "", bazelrc.ParseVersion(setup.Release), bazelrc.ParseFlags(setup.Options)}
}

func (f inForce) strictEnv() bool { return f.options.Bool(strictFlag, f.version.AtLeast(9)) }

func (f inForce) retriesAfterEviction() bool {
	retries, given := f.options.Last(retriesFlag)
	return given && retries.Value != "0" || !given && f.version.AtLeast(8)
}

func (f inForce) runsTests() bool { return f.Command == "test" || f.Command == "coverage" }

// credentialFlags returns the flags that gave the cache credentials.
func (f inForce) credentialFlags() (flags []string) {
	for _, option := range f.options {
		if givesCredentials(option.Name) && !slices.Contains(flags, "--"+option.Name) {
			flags = append(flags, "--"+option.Name)
		}
	}
	return flags
}

// differing returns the flags, of those picked, that two builds are known to give different values.
func (f inForce) differing(other inForce, picked func(string) bool) (flags []string) {
	if !f.known || !other.known {
		return nil
	}
	seen := map[string]bool{}
	for _, option := range slices.Concat(f.options, other.options) {
		name := option.Name
		if !seen[name] && picked(name) && !slices.Equal(f.options.Values(name), other.options.Values(name)) {
			flags = append(flags, "--"+name)
		}
		seen[name] = true
	}
	return flags
}

// sum is equal for two builds in which differing finds nothing.
func (f inForce) sum() (sum fingerprint.OptionSum) {
	if !f.known {
		return sum
	}
	sum = fingerprint.OptionSum{1, 1}
	byName := func(a, b bazelrc.Option) int { return strings.Compare(a.Name, b.Name) }
	for _, option := range slices.SortedStableFunc(slices.Values(f.options), byName) {
		word := []byte(option.Name + "=" + option.Value + "\n")
		if shapesCommands(option.Name) {
			sum[0] = crc32.Update(sum[0], crc32.IEEETable, word)
		}
		if shapesCommands(option.Name) || shapesTests(option.Name) {
			sum[1] = crc32.Update(sum[1], crc32.IEEETable, word)
		}
	}
	return sum
}

// variableFlag returns the use of a flag such as --action_env that decides a variable.
func (f inForce) variableFlag(flag, name string) (value string, fixed, given bool) {
	for _, option := range slices.Backward(f.options.All(flag)) {
		if option.Value == "="+name {
			break
		}
		if key, value, fixed := strings.Cut(option.Value, "="); key == name {
			return value, fixed, true
		}
	}
	return "", false, false
}

// newlyPinsRepositoryVariable reports whether --repo_env now fixes a variable that it did not fix before.
func (f inForce) newlyPinsRepositoryVariable(before inForce) bool {
	return before.known && slices.ContainsFunc(f.options.Values("repo_env"), func(entry string) bool {
		name, _, fixed := strings.Cut(entry, "=")
		_, wasFixed, _ := before.variableFlag("repo_env", name)
		return fixed && !wasFixed
	})
}
