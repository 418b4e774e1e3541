package cacheexplain

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/cache/explain"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/execlog"
	"gpushard/internal/format/execlog/logtest"
)

func logWithPath(path string) string {
	return string(logtest.Bytes(logtest.JSON,
		logtest.Spawn{Label: "//:a", Mnemonic: "Cc", Args: []string{"cc"}, Env: []string{"PATH=" + path}},
		logtest.Spawn{Label: "//:b", Mnemonic: "Cc", Args: []string{"cc"}, Hit: true}))
}

func TestCommandLine(t *testing.T) {
	dir, env, whole := harness.Dir(t), harness.Env(t), logWithPath("/new")
	harness.WriteFiles(t, dir, map[string]string{
		"old": logWithPath("/old"), "new": whole, "cut": whole[:len(whole)-20], "empty": "", "notes": "no log\n", "huge": "", "folder/x": "",
	})
	if err := os.Truncate(filepath.Join(dir, "huge"), execlog.MaxBytes+1); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args string
		code int
		want []string
	}{
		{"--against old new", 0, []string{"1 hit, 1 miss (50% hit rate)", "1. env PATH", "old:     /old", "new:     /new"}},
		{"--against old new --format markdown", 0, []string{"| env | `PATH` | 1 |", "--incompatible_strict_action_env"}},
		{"--against old new --min-hit-rate 50", 0, nil},
		{"--against old new --min-hit-rate 0.51 --json", 1, []string{`"kind": "env"`, "under --min-hit-rate 51%"}},
		{"--against old new --max-waste 50%", 0, nil},
		{"--against old new --max-waste 0.49", 1, []string{"1 of 2 actions (50%) missed and could have hit, over --max-waste 49%"}},
		{"new --max-waste 0", 0, []string{"a first build, or the cache has lost"}},
		{"new --max-waste lots", 2, []string{"--max-waste is a share"}},
		{"--against old cut", 0, []string{"warning: the log is truncated", "1. env PATH"}},
		{"--against cut old", 0, []string{"warning: the earlier log is truncated", "1. env PATH"}},
		{"--against old empty --min-hit-rate 100%", 0, []string{"up to date"}},
		{"--against old empty --json", 0, []string{`"causes": []`}},
		{"--against empty new", 0, []string{"logged nothing", "1. unknown"}},
		{"new", 0, []string{"1. new actions with no earlier build"}},
		{"--against notes new", 2, []string{"notes: not a Bazel execution log", "--execution_log_compact_file"}},
		{"--against old huge", 2, []string{"huge: too large", "64 GiB"}},
		{"folder", 2, []string{"folder has no cache-fingerprint.bin"}},
		{"missing", 2, []string{"missing: no such file"}},
		{"new --events notes", 2, []string{"not a build event file"}},
		{"", 2, []string{"not in a Bazel workspace"}},
		{"new --format html", 2, []string{"text, markdown or json"}},
		{"new --min-hit-rate NaN", 2, []string{"such as 80%"}},
	} {
		t.Run(c.args, func(t *testing.T) {
			harness.Run(t, dir, env, append([]string{"gpushard", "cache", "explain"}, strings.Fields(c.args)...)...).Want(t, c.code, c.want...)
		})
	}
}

// finishInFreshContainer takes a log through the steps that follow a build, on a host with no earlier one.
func finishInFreshContainer(t *testing.T, cache, log string) (explanation explain.Explanation, warnings []error) {
	t.Helper()
	dir := harness.Dir(t)
	recording, err := explain.Record(explain.Command{
		Dir: dir, Workspace: dir, PrivateDir: dir, Version: bazelrc.Version{9}, Cache: cache,
		Env:  environ.Env{"XDG_CACHE_HOME=" + dir, "GPUSHARD_PROJECT=project", "GPUSHARD_BRANCH=main"},
		Warn: func(err error) { warnings = append(warnings, err) },
	})
	if err != nil {
		t.Fatal(err)
	}
	harness.WriteFiles(t, dir, map[string]string{"execution.log": log})
	explanation, _ = recording.Finish(context.Background(), nil, filepath.Join(dir, "report"))
	return explanation, warnings
}

func TestEachProtocolRemembers(t *testing.T) {
	for _, cache := range []string{harness.Dir(t), cacheserver.StartGRPC(t, cacheserver.GRPCOptions{}).URL} {
		finishInFreshContainer(t, cache, logWithPath("/old"))
		explanation, warnings := finishInFreshContainer(t, cache, logWithPath("/new"))
		if wantCauses(t, explanation, "env PATH"); warnings != nil {
			t.Errorf("%s: %v", cache, warnings)
		}
	}
}

func TestTheCacheMayRememberABuildOfTheLastRelease(t *testing.T) {
	cache := harness.Dir(t)
	endpoint, err := store.FromURL(cache, nil)
	if err != nil {
		t.Fatal(err)
	}
	released := harness.ReadFile(t, filepath.Join(harness.Root(t), "e2e/compat/testdata/b4bd07b/build-2", explain.FingerprintFile))
	records.Open(endpoint, nil).Save(t.Context(), records.Scope{Project: "project", Branch: "main"}, "fingerprint-1", []byte(released))
	explanation, warnings := finishInFreshContainer(t, cache, logWithPath("/new"))
	if wantCauses(t, explanation, "new //:a"); warnings != nil || !strings.Contains(explanation.Against, "branch main") {
		t.Errorf("compared with %q, and warned of %v", explanation.Against, warnings)
	}
}

func TestASlowOrCorruptCacheCostsOneWarning(t *testing.T) {
	t.Parallel()
	corrupt := harness.Dir(t)
	endpoint, err := store.FromURL(corrupt, nil)
	if err != nil {
		t.Fatal(err)
	}
	records.Open(endpoint, nil).Save(t.Context(), records.Scope{Project: "project", Branch: "main"}, "fingerprint-1", []byte("rubbish"))
	for _, cache := range []string{corrupt, "http://" + cacheserver.Silent(t)} {
		explanation, warnings := finishInFreshContainer(t, cache, logWithPath("/new"))
		if wantCauses(t, explanation, "new actions with no earlier build"); len(warnings) != 1 {
			t.Errorf("%s: got the warnings %v", cache, warnings)
		}
	}
}
