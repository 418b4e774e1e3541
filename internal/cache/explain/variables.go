package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/bazelrc"
)

// strictPath is the PATH that --incompatible_strict_action_env gives actions.
const strictPath = "/bin:/usr/bin:/usr/local/bin"

// TimeoutAllowance is the seconds that `gpushard bazel` adds to a test's timeout, for its wait for GPUs.
const TimeoutAllowance = 100_000

// ownTimeout returns the timeout that the user chose, given Bazel's.
func ownTimeout(value string) string {
	if seconds, err := strconv.Atoi(value); err == nil && seconds > TimeoutAllowance {
		return strconv.Itoa(seconds - TimeoutAllowance)
	}
	return value
}

// origin is how a variable reaches an action.
type origin int

const (
	unknownOrigin origin = iota
	// fromCaller is PATH or LD_LIBRARY_PATH without a strict environment.
	fromCaller
	inheritedByFlag
	fixedByFlag
	// fromTestOption is a variable that Bazel sets for a test, from an option or the test's attributes.
	fromTestOption
	fromRule
)

// testOptions names the option behind each variable that Bazel sets for a test.
var testOptions = map[string]string{
	"TEST_TIMEOUT": "--test_timeout", "TEST_SIZE": "--test_timeout", "TEST_TMPDIR": "--test_tmpdir",
	"TESTBRIDGE_TEST_ONLY": "--test_filter", "TEST_RUN_NUMBER": "--runs_per_test", "TEST_RANDOM_SEED": "--runs_per_test",
	"TEST_TOTAL_SHARDS": "--test_sharding_strategy", "TEST_SHARD_INDEX": "--test_sharding_strategy",
}

func isSearchPath(name string) bool { return name == "PATH" || name == "LD_LIBRARY_PATH" }

// originOf says how a variable came to have a value in an action, and by which flag.
func (f inForce) originOf(name, value string, inTest bool) (origin, string) {
	flags := []string{"test_env", "action_env", "host_action_env"}
	if !inTest {
		flags = flags[1:]
	}
	for _, flag := range flags {
		switch given, fixed, ok := f.variableFlag(flag, name); {
		case ok && !fixed:
			return inheritedByFlag, "--" + flag
		case ok && given == value:
			return fixedByFlag, "--" + flag
		}
	}
	switch {
	case inTest && testOptions[name] != "":
		return fromTestOption, testOptions[name]
	case !f.known && inTest:
		return unknownOrigin, "--test_env"
	case !f.known:
		return unknownOrigin, "--action_env"
	case isSearchPath(name) && !f.strictEnv():
		return fromCaller, ""
	}
	return fromRule, ""
}

// judgeVariable tells a variable that varies from one that was just pinned, dropped or edited.
func (t *tracer) judgeVariable(f finding, action, old *fingerprint.Action) causeSet {
	inTest := f.reason == testVariableChanged
	if inTest && f.subject == "TEST_TIMEOUT" {
		if f.old, f.new = ownTimeout(f.old), ownTimeout(f.new); f.old == f.new {
			return t.causes.add(otherProgram())
		}
	}
	now, _ := t.now.originOf(f.subject, f.new, inTest)
	if t.wasJustPinned(f, now, old) {
		f.reason = variablePinned
		return t.causes.add(f)
	}
	leaks := slices.Contains(t.build.FromCaller, f.subject) && slices.Contains(t.old.FromCaller, f.subject)
	if f.action = action; now == fromTestOption || now == fromRule && !leaks {
		return t.unlessEdited(f, action, old)
	}
	return t.causes.add(f)
}

func (t *tracer) wasJustPinned(f finding, now origin, old *fingerprint.Action) bool {
	before, _ := t.before.originOf(f.subject, f.old, f.reason == testVariableChanged)
	switch {
	case now == inheritedByFlag || now == fromCaller:
		return false
	case now == fixedByFlag:
		return before == inheritedByFlag || before == fromCaller
	case now == fromTestOption:
		return f.new == unset && f.subject == "TEST_TMPDIR"
	case f.subject == "PATH" && f.new == strictPath:
		return true
	case now == unknownOrigin:
		return f.subject == "LD_LIBRARY_PATH" && f.new == unset && t.seemsStrict()
	}
	// The options that an inherited action ran with are no longer on record.
	return f.new == unset && (before != fromRule || old.Age > 0)
}

// seemsStrict tells from the log alone that the build had a strict environment.
func (t *tracer) seemsStrict() bool {
	if t.strict == nil {
		var envs []fingerprint.Ref
		for i := range t.actions {
			envs = append(envs, t.actions[i].Env)
		}
		slices.Sort(envs)
		t.strict = new(slices.ContainsFunc(slices.Compact(envs), func(env fingerprint.Ref) bool {
			return slices.ContainsFunc(t.build.Leaves(nil, env), func(entry fingerprint.Ref) bool {
				return string(t.build.Bytes(entry)) == "PATH="+strictPath
			})
		}))
	}
	return *t.strict
}

func (t *tracer) variableAdvice(f finding) (detail, fix string) {
	detail = "This variable is in the actions' keys, and its value differs."
	if slices.Equal(slices.Sorted(strings.FieldsSeq(f.old)), slices.Sorted(strings.FieldsSeq(f.new))) {
		detail = "This variable is in the actions' keys, and has the same words in another order."
	}
	name := f.subject
	from, flag := t.now.originOf(name, f.new, f.reason == testVariableChanged)
	switch {
	case from == fromRule || from == unknownOrigin && isSearchPath(name) && t.seemsStrict():
		return detail + " No option passes it on: a rule does.", fmt.Sprintf("Change %s, which sets %s itself. Give it a fixed value, "+
			"not one from env_inherit or a repository rule's environ; or pin what that reads with %s.", t.ruleOf(f.action), name, f.pin("--repo_env"))
	case from == fromCaller:
		return detail, "Pass --" + strictFlag + "."
	case from == unknownOrigin && isSearchPath(name):
		return detail, "Pass --" + strictFlag + ", and remove any " + flag + "=" + name + " that has no fixed value. " +
			"If that is so already, " + t.ruleOf(f.action) + " sets " + name + " itself."
	case from == fromTestOption && name == "TEST_TIMEOUT":
		return detail, "Give every job the same timeout: --test_timeout=" + f.old + "."
	case from == fromTestOption:
		return detail, "Remove " + flag + ", or give every job the same one."
	case strings.HasSuffix(name, "_VISIBLE_DEVICES"):
		return detail, "Remove " + flag + "=" + name + " and let `gpushard bazel` choose the device, which keeps it out of the key."
	case from == fixedByFlag && f.old == unset:
		fix = "Only this build passes " + flag + "=" + name + ". Nothing to fix if every job now does; otherwise remove it."
	case from == fixedByFlag:
		fix = "Give every job one value, such as " + f.pin(flag) + ", or remove the flag."
	case from == inheritedByFlag:
		fix = "Remove " + flag + "=" + name + ", which passes on the caller's value, or pin it with " + f.pin(flag) + "."
	default:
		fix = "Pin it with " + f.pin(flag) + ", or remove it."
	}
	if flag != "--test_env" && !isSearchPath(name) {
		fix += " If only tests read it, use --test_env."
	}
	return detail, fix
}

// ruleOf names the rule behind an action as closely as the evidence allows.
func (t *tracer) ruleOf(action *fingerprint.Action) string {
	label := t.name(action)
	if rule := t.now.RuleNames["//"+strings.TrimLeft(label, "@/")]; rule != "" {
		return "the rule " + rule + " of " + label
	}
	return "the rule of " + label + " (action " + t.build.Text(action.Mnemonic) + ")"
}

// pin spells the flag that keeps a name at the value that is already in the cache.
// A long value would bury the advice, and the cause shows it as the old one.
func (f finding) pin(flag string) string {
	const maxPinned = 80
	value := f.old
	if value == unset || len(value) > maxPinned || strings.Contains(value, fingerprint.HiddenPrefix) {
		value = "VALUE"
	}
	if word := f.subject + "=" + value; bazelrc.Quote(word) == word {
		return flag + "=" + word
	}
	return flag + "=" + f.subject + "=" + bazelrc.Quote(value)
}

// judgeProperty excuses a property that keeps different hosts apart, as it should.
func (t *tracer) judgeProperty(f finding, action, old *fingerprint.Action) causeSet {
	name := strings.ToLower(f.subject)
	namesHost := strings.Contains(name, "image") || strings.Contains(name, "host") || name == "os"
	if namesHost && f.old == unset || t.hostChanged() && f.new != unset {
		f.reason = hostKeyed
		return t.causes.add(f)
	}
	return t.unlessEdited(f, action, old)
}
