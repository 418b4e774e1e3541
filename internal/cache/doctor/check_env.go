package doctor

import (
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/doctor/workflow"
	"gpushard/internal/format/bazelrc"
)

const strictFlag = "incompatible_strict_action_env"

func (e *examination) checkStrictEnv(u use) {
	strict, given := u.Options.Last(strictFlag)
	if strict.Bool() || !workflow.Known(strict.Value) || !given && (!u.complete || e.version.AtLeast(9)) {
		return
	}
	finding := Finding{
		Kind: KindEnv, Severity: Warning, subject: strictFlag,
		Message: "without --" + strictFlag + ", the caller's PATH and LD_LIBRARY_PATH are in the keys of actions",
		Fix:     "add `build --" + strictFlag + "` to .bazelrc",
		rcLines: []string{"build --" + strictFlag},
	}
	if given {
		finding.Fix, finding.rcLines = "turn the flag on here", override(strict, "--"+strictFlag)
	} else if slices.ContainsFunc(variables(u.Options, "action_env"), func(v variable) bool { return v.name == "PATH" && !v.inherited }) {
		finding.Severity = Info
		finding.Message = "PATH is pinned, but without --" + strictFlag + " the caller's LD_LIBRARY_PATH is still in the keys of actions"
	}
	e.add(strict, finding)
}

// variable is a use of --action_env or the like.
type variable struct {
	bazelrc.Option
	name, value string
	inherited   bool
}

// variables returns the uses of a flag that win, which is the last for each name.
func variables(options bazelrc.Options, flag string) []variable {
	var list []variable
	for _, option := range options.All(flag) {
		text, unset := strings.CutPrefix(option.Value, "=")
		name, value, given := strings.Cut(text, "=")
		list = slices.DeleteFunc(list, func(v variable) bool { return v.name == name })
		if !unset && workflow.Known(name) {
			list = append(list, variable{option, name, value, !given})
		}
	}
	return list
}

func (e *examination) checkVariables(u use) {
	flags := []string{"action_env", "host_action_env"}
	if u.runsTests() {
		flags = append(flags, "test_env")
	}
	for _, flag := range flags {
		for _, v := range variables(u.Options, flag) {
			if strings.HasSuffix(v.name, "_VISIBLE_DEVICES") || v.name == "GPU_DEVICE_ORDINAL" {
				e.checkDeviceIndex(v)
			} else {
				e.checkVariable(v)
			}
		}
	}
}

func (v variable) keys() string {
	if v.Name == "test_env" {
		return "the key of every test"
	}
	return "the keys of actions"
}

func (e *examination) checkDeviceIndex(v variable) {
	if !v.inherited && (v.value == "" || v.value == "-1") {
		return // hiding all GPUs is the same on every host
	}
	e.add(v.Option, Finding{
		Kind: KindDeviceIndex, Severity: Warning, subject: v.name,
		Message: fmt.Sprintf("--%s puts %s in %s, so a run on another GPU of the same kind misses", v.Name, v.name, v.keys()),
		Fix:     "remove the flag and let the wrapper choose the device: `gpushard bazel --gpus LIST test ...`",
	})
}

func (e *examination) checkVariable(v variable) {
	finding := Finding{
		Kind: KindEnv, Severity: Warning, subject: v.Name + " " + v.name,
		Message: fmt.Sprintf("--%s puts the caller's %s in %s, and it differs between runs or hosts", v.Name, v.name, v.keys()),
		Fix:     "remove the flag, or give it one fixed value",
	}
	pin, volatile := volatility(v.name)
	sources := workflow.Sources(v.value)
	switch i := slices.IndexFunc(sources, func(source string) bool { _, is := volatility(source); return is }); {
	case i >= 0:
		finding.Message = fmt.Sprintf("--%s takes %s from %s, which differs between runs or hosts and is in %s",
			v.Name, v.name, sources[i], v.keys())
	case v.inherited && volatile:
		if pin != nil {
			flag := fmt.Sprintf("--%s=%s=%s", v.Name, v.name, *pin)
			finding.Fix, finding.rcLines = "remove the flag, or pin it with "+flag, override(v.Option, flag)
		}
	case v.inherited && v.Name != "test_env":
		finding.Severity = Info
		finding.Message = fmt.Sprintf("--%s puts the caller's %s in %s, so callers that differ in it share nothing", v.Name, v.name, v.keys())
		finding.Fix = "give it one fixed value, or use --test_env if only tests read it"
	default:
		return
	}
	e.add(v.Option, finding)
}

// volatility reports whether a variable, expression or command differs between runs or hosts that
// ought to share results. pin is a fixed value that is safe to give it, if there is one.
func volatility(name string) (pin *string, volatile bool) {
	name = strings.ReplaceAll(strings.ToUpper(name), ".", "_")
	switch name {
	case "PATH":
		return new("/bin:/usr/bin:/usr/local/bin"), true
	case "TMPDIR", "TMP", "TEMP":
		return new("/tmp"), true
	case "HOME", "PWD", "LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "SSH_AUTH_SOCK", "DISPLAY",
		"XDG_RUNTIME_DIR", "GITHUB_WORKSPACE", "GITHUB_TOKEN", "GITHUB_OUTPUT", "RUNNER_TEMP", "RUNNER_WORKSPACE", "MKTEMP":
		return nil, true
	case "USER", "LOGNAME", "HOSTNAME", "WHOAMI", "RANDOM", "UUIDGEN", "GIT", "RUNNER_NAME", "NODE_NAME",
		"GITHUB_REF", "GITHUB_REF_NAME", "GITHUB_HEAD_REF", "GITHUB_JOB", "GITHUB_ACTOR":
		return new(""), true
	}
	for suffix := range strings.FieldsSeq("SHA COMMIT BRANCH DATE TIMESTAMP BUILD_TIME BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL " +
		"RUN_ID RUN_NUMBER RUN_ATTEMPT JOB_ID PIPELINE_ID PR_NUMBER PULL_REQUEST_NUMBER") {
		if strings.HasSuffix("_"+name, "_"+suffix) && !secret.IsName(name) {
			return new(""), true
		}
	}
	return nil, false
}

// checkWordOrder finds a variable that two commands set to the same flags in different orders.
func (e *examination) checkWordOrder() {
	first := map[string]variable{}
	for _, u := range e.uses {
		for _, v := range variables(u.Options, "action_env") {
			words := slices.Sorted(strings.FieldsSeq(v.value))
			key := v.name + "=" + strings.Join(words, " ")
			if other, seen := first[key]; !seen {
				first[key] = v
			} else if other.value != v.value {
				e.add(v.Option, Finding{
					Kind: KindEnv, Severity: Warning, subject: "order " + v.name,
					Message: fmt.Sprintf("--action_env sets %s to the same words as %s but orders or spaces them differently, "+
						"so the two builds share no results", v.name, e.where(other.Option)),
					Fix: "set it in one place, and with --test_env if only tests read it",
				})
			}
		}
	}
}
