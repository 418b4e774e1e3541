package explain

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/bep"
	"gpushard/internal/format/execlog/logtest"
)

// eventsWith returns the events of a Bazel 7 test command with a remote cache and these flags.
func eventsWith(flags string) *bep.Build {
	events := &bep.Build{Version: "7.7.1", Command: "test"}
	for _, option := range bazelrc.ParseFlags(strings.Fields("--remote_cache=http://cache " + flags)) {
		events.Options = append(events.Options, bep.Option{Name: option.Name, Value: option.Value})
	}
	return events
}

func buildWith(t *testing.T, events *bep.Build, spawns ...spawn) *fingerprint.Build {
	t.Helper()
	build := fingerprintOf(t, logtest.Compact, spawns)
	if events != nil {
		noteEvents(build, events, func(*fingerprint.Setup) {})
	}
	return build
}

// stored returns a build as the next one finds it.
func stored(t *testing.T, build *fingerprint.Build) *fingerprint.Build {
	t.Helper()
	data, err := build.Encode()
	if err == nil {
		build, err = fingerprint.Read(bytes.NewReader(data))
	}
	if err != nil {
		t.Fatal(err)
	}
	return build
}

// verdict spells each cause as "kind subject (waste): detail fix".
func verdict(t *testing.T, build, earlier *fingerprint.Build) string {
	t.Helper()
	explanation, err := Explain(build, earlier, nil)
	if err != nil {
		t.Fatal(err)
	}
	var causes []string
	for _, c := range explanation.Causes {
		causes = append(causes, fmt.Sprintf("%s %s (%t): %s %s %s %s", c.Kind, c.Subject, c.Waste, c.Old, c.New, c.Detail, c.Fix))
	}
	return strings.Join(causes, "\n")
}

// wantParts takes parts divided by "|". One that starts with "not " must be absent.
func wantParts(t *testing.T, name, got, parts string) {
	t.Helper()
	for part := range strings.SplitSeq(parts, "|") {
		if text, negated := strings.CutPrefix(part, "not "); strings.Contains(got, text) == negated {
			t.Errorf("%s: want %q in\n%s", name, part, got)
		}
	}
}

func TestAdviceOnVariablesFollowsTheFlagsInForce(t *testing.T) {
	const strict, noEvents = "--" + strictFlag, "-"
	for _, c := range []struct{ oldFlags, old, flags, now, want string }{
		{"", "PATH=/a", "", "PATH=/b", "(true)|Pass " + strict},
		{strict, "PATH=/a" + strings.Repeat(":/usr/bin", 10), strict, "PATH=/b", "--repo_env=PATH=VALUE."},
		{"", "PATH=/a", strict, "PATH=" + strictPath, "(false)|not " + strict},
		{noEvents, "PATH=/a", noEvents, "PATH=" + strictPath, "(false)|not " + strict},
		{strict, "PATH=/a", strict, "PATH=/b", "(true)|the rule of //:a (action Cc)|not " + strict},
		{strict, "PATH=/a", strict + " --action_env=PATH", "PATH=/b", "(true)|Remove --action_env=PATH|not " + strict},
		{strict, "ID=1", strict, "ID=2", "(true)|the rule of //:a|not --action_env"},
		{"--action_env=ID", "ID=1", "--action_env=ID=0", "ID=0", "(false)"},
		{"--action_env=ID", "ID=1", "", "", "(false)"},
		{"--action_env=ID", "ID=1", "--action_env=ID", "", "(true)"},
		{"--action_env=ID=1", "ID=1", "--action_env=ID=2", "ID=2", "(true)|--action_env=ID=1"},
		{"--host_action_env=ID", "ID=1", "--host_action_env=ID", "ID=2", "(true)|Remove --host_action_env=ID"},
		{"", "LD_LIBRARY_PATH=/a", "", "", "(true)|Pass " + strict},
	} {
		build := func(flags, variable string) *fingerprint.Build {
			action, events := pipeline()[0], eventsWith(flags)
			if action.Env = strings.Fields(variable); flags == noEvents {
				events = nil
			}
			return stored(t, buildWith(t, events, action))
		}
		wantParts(t, fmt.Sprint(c), verdict(t, build(c.flags, c.now), build(c.oldFlags, c.old)), c.want)
	}
}

func TestTimeoutsAreShownAsTheUserGaveThem(t *testing.T) {
	old, now := pipeline()[2], pipeline()[2]
	old.Env, now.Env = []string{fmt.Sprint("TEST_TIMEOUT=", TimeoutAllowance+60)}, []string{fmt.Sprint("TEST_TIMEOUT=", TimeoutAllowance+90)}
	wantParts(t, "timeout", verdict(t, buildWith(t, nil, now), buildWith(t, nil, old)), ": 60 90 |--test_timeout=60.")
}

func TestTheMissesThatFollowAFixAreNoWaste(t *testing.T) {
	status := file{Path: "bazel-out/" + stableFile, Content: "1"}
	for name, c := range map[string]struct {
		oldFlags, flags string
		edit            func(old, now *spawn)
	}{
		"uploads on":    {"--noremote_upload_local_results", "", func(_, _ *spawn) {}},
		"a first cache": {"--remote_cache= --disk_cache=/d", "", func(_, _ *spawn) {}},
		"no stamp":      {"--stamp", "", func(old, _ *spawn) { old.Inputs.Files = append(old.Inputs.Files, status) }},
		"relative path": {"", "", func(_, now *spawn) { now.Args[2] = "-Ione/include" }},
		"passes":        {"", "", func(old, _ *spawn) { old.Failed = true }},
		"narrower tag":  {"", "", func(old, _ *spawn) { old.Uncacheable = true }},
		"image in key":  {"", "", func(_, now *spawn) { now.Platform = []string{"container-image=a"} }},
		"pinned tool":   {"", "--repo_env=ARCH=gfx942", func(_, now *spawn) { now.Inputs.Files[1].Content = "20" }},
	} {
		old, now := pipeline()[0], pipeline()[0]
		c.edit(&old, &now)
		got := verdict(t, buildWith(t, eventsWith(c.flags), now), buildWith(t, eventsWith(c.oldFlags), old))
		wantParts(t, name, got, "(false)|Nothing to fix|not (true)")
	}
}

func TestAnUpgradeIsNoWasteButAJobsOwnSettingIs(t *testing.T) {
	for field, want := range map[string]string{
		"class.driver": "(false)", "program": "(false)", "pool_size": "(true)|number of GPUs", "settings.retries": "(true)",
	} {
		build := func(value string) *fingerprint.Build {
			test := pipeline()[2]
			test.Inputs.Files = append(test.Inputs.Files, file{Path: "external/wrapper/" + keyedFile, Content: value})
			build := buildWith(t, eventsWith(""), test)
			build.NoteContent(keyedFile, fingerprint.Fields{field: value})
			return stored(t, build)
		}
		wantParts(t, field, verdict(t, build("2"), build("1")), field+"=1 "+field+"=2|"+want)
	}
}

func TestAnUpgradeFromAReleaseThatNotedNoFieldsIsOneCause(t *testing.T) {
	build := func(content string) *fingerprint.Build {
		test := pipeline()[2]
		test.Inputs.Files = []file{{Path: "external/gpushard_wrapper/" + keyedFile, Content: content}, {Path: "external/" + wrapperFile, Content: content + "!"}}
		return buildWith(t, nil, test)
	}
	wantParts(t, "upgrade", verdict(t, build("2"), build("1")), "platform gpushard's version (false)|not \n")
}

func TestEditsExplainOnlyWhatTheyDefine(t *testing.T) {
	workspace := map[string]string{
		"BUILD": `load("//rules:defs.bzl", "x")`, "rules/BUILD": "", "rules/defs.bzl": `load(":flags.bzl", "y")`, "rules/flags.bzl": "",
		"gen/BUILD": `load("@self//gen:write.bzl", "w")`, "gen/write.bzl": "", "other/BUILD": "", "MODULE.bazel": "",
		"cc/BUILD": "load(':config.bzl', 'c')\ntoolchain(name = 'cc')", "cc/config.bzl": "",
	}
	flag := func(s *spawn) { s.Args[1] = "-O3" }
	written := func(s *spawn) { s.Inputs.Files[2].Content = "2" }
	for _, c := range []struct {
		edited, flags string
		change        func(*spawn)
		want          string
	}{
		{"rules/flags.bzl", "", flag, "source rules/flags.bzl (false): -O2 -O3|not (true)"},
		{"rules/flags.bzl", "", func(s *spawn) { s.Env = []string{"LEVEL=2"} }, "source rules/flags.bzl (false)|not (true)"},
		{"cc/config.bzl", "", flag, "source cc/config.bzl (false)"},
		{"gen/write.bzl", "", written, "source gen/write.bzl (false)|not unknown"},
		{"MODULE.bazel", "", func(s *spawn) { s.Inputs.Files[1].Content = "20" }, "toolchain external/llvm/cc (false)"},
		{"rules/flags.bzl", "--copt=-O3", flag, "args -O3 (true)|These differ: --copt.|not source"},
		{"rules/flags.bzl", "", written, "unknown " + bin + "gen/sub/config.h|not source"},
		{"other/BUILD", "", flag, "unknown -O3 (false)|other/BUILD"},
		{"README", "", flag, "args -O3 (true)|repository rule"},
	} {
		build := func(edited, flags string, change func(*spawn)) *fingerprint.Build {
			dir, action := t.TempDir(), pipeline()[0]
			for name, content := range workspace {
				if name == edited {
					content += "\n# edited"
				}
				if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
					t.Fatal(err)
				}
			}
			action.Inputs.Files = append(action.Inputs.Files, file{Path: bin + "gen/sub/config.h", Content: "1"})
			change(&action)
			build := buildWith(t, eventsWith(flags), action)
			build.NoteBuildFiles(dir)
			return stored(t, build)
		}
		wantParts(t, c.edited+" "+c.flags, verdict(t, build(c.edited, c.flags, c.change), build("", "", func(*spawn) {})), c.want)
	}
}

func TestAnActionIsJudgedByTheOptionsThatItLastRanWith(t *testing.T) {
	dir := t.TempDir()
	var earlier *fingerprint.Build
	for i, step := range []struct {
		action            int
		flags, defs, want string
	}{
		{0, "--copt=-g --define=a=1", "1", "no earlier build"},
		{1, "--compilation_mode=opt", "1", "new //:bin"},
		{0, "--define=a=1 --copt=-g", "2", "source defs.bzl (false)|not (true)"},
		{1, "--compilation_mode=opt", "1", "(true)|repository rule|not These differ"},
		{0, "--copt=-O3", "3", "(true)|--copt|not source"},
	} {
		for name, content := range map[string]string{"BUILD": `load(":defs.bzl", "x")`, "defs.bzl": step.defs} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		action := pipeline()[step.action]
		action.Args = append(action.Args, fmt.Sprint("-DN=", i))
		build := buildWith(t, eventsWith(step.flags), action)
		build.NoteBuildFiles(dir)
		wantParts(t, fmt.Sprint("build ", i), verdict(t, build, earlier), step.want)
		earlier = stored(t, build)
	}
}

func TestEveryConfigurationOfEarlierBuildsIsRemembered(t *testing.T) {
	in := func(configuration string, n int) spawn {
		action := pipeline()[n]
		action.Outputs[0].Path, action.Salt = strings.Replace(action.Outputs[0].Path, "k8-opt", configuration, 1), configuration
		return action
	}
	var earlier *fingerprint.Build
	for _, step := range []struct {
		action spawn
		want   string
	}{
		{in("k8-opt", 0), "no earlier build"},
		{in("k8-opt", 1), "new //:bin"},
		{in("k8-dbg", 0), "args configuration (true): k8-opt k8-dbg"},
		{in("k8-opt", 0), "unknown same key"},
		{in("k8-opt-exec-ST-1", 0), "new //:a"},
	} {
		build := buildWith(t, nil, step.action)
		wantParts(t, step.action.Outputs[0].Path, verdict(t, build, earlier), step.want)
		earlier = stored(t, build)
	}
}

func TestAnUncacheableActionThatWasEditedIsNoWaste(t *testing.T) {
	for content, want := range map[string]int{"source": 1, "edited": 0} {
		old, now := pipeline()[0], pipeline()[0]
		old.Uncacheable, now.Uncacheable, now.Inputs.Files[0].Content = true, true, content
		if e, err := Explain(buildWith(t, nil, now), buildWith(t, nil, old), nil); err != nil || e.WastedMisses != want {
			t.Errorf("%s: got %+v, %v", content, e, err)
		}
	}
}

func TestABuildThatTheCacheEndedNeverHasOnlyHits(t *testing.T) {
	for _, c := range []struct {
		flags, failure, want string
		code                 int
	}{
		{"", "", "evicted lost outputs (true)|--" + retriesFlag, exitEvicted},
		{"--" + retriesFlag + "=5", "", "evicted lost outputs (true)|not --" + retriesFlag, exitEvicted},
		{"", "Failed to fetch: Missing digest: abc/5", "evicted lost outputs (true)", exitRemoteError},
		{"", "Failed to get credentials for 'cache' from helper", "cache-error authentication failure|ended the build", exitRemoteError},
	} {
		for hits := range 2 {
			events, spawns := eventsWith(c.flags), pipeline()[:hits]
			events.ExitCode, events.Failure = c.code, c.failure
			hit(spawns)
			wantParts(t, c.failure, verdict(t, buildWith(t, events, spawns...), nil), c.want)
			if e, _ := Explain(buildWith(t, events, spawns...), nil, nil); e.HitRate() == 1 || e.WasteRate() == 0 {
				t.Errorf("%s: %s", c.failure, e.Line())
			}
		}
	}
}

func TestASecretIsHiddenUnderEveryName(t *testing.T) {
	for name, holds := range map[string]func(*spawn, *bep.Build){
		"variable": func(s *spawn, _ *bep.Build) { s.Env = append(s.Env, "TOKEN=swordfish") },
		"argument": func(s *spawn, _ *bep.Build) { s.Args = append(s.Args, "--password", "swordfish") },
		"header":   func(_ *spawn, e *bep.Build) { *e = *eventsWith("--remote_header=x-a=swordfish --define=A=swordfish") },
		"option":   func(_ *spawn, e *bep.Build) { *e = *eventsWith("--repo_env=API_KEY=swordfish") },
		"address":  func(_ *spawn, e *bep.Build) { *e = *eventsWith("--remote_cache=http://me:swordfish@cache") },
	} {
		// The earlier build does not know it for a secret, and has it in clear.
		old, now, events := pipeline()[0], pipeline()[0], eventsWith("")
		old.Env, now.Env = []string{"FISH=swordfish", "HOME=/a/swordfish"}, []string{"FISH=herring", "HOME=/b/swordfish", "-=swordfish"}
		holds(&now, events)
		build := buildWith(t, events, now)
		wantParts(t, name, verdict(t, build, buildWith(t, nil, old)), "herring|/a/<hidden|not swordfish")
		build = stored(t, build)
		kept := fmt.Sprint(build.Setup)
		for ref := range fingerprint.Ref(build.Len()) {
			kept += build.Text(ref)
		}
		wantParts(t, name, kept, "herring|not swordfish")
	}
}
