package cacheexplain

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/cache/explain"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/engine/history"
	"gpushard/internal/report"
)

// container returns the environment of a machine that has never run gpushard, and cleans the output base.
func (w *workspace) container(t *testing.T, env ...string) []string {
	t.Helper()
	w.run(t, nil, w.bazel, "clean").Want(t, 0)
	return append(env, "XDG_CACHE_HOME="+harness.Dir(t))
}

func wantLastLine(t *testing.T, got harness.Result, prefix string) {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(got.Want(t, 0).Stderr), "\n")
	if !strings.HasPrefix(lines[len(lines)-1], "gpushard: cache: "+prefix) {
		t.Fatalf("want the last line to start with %q:\n%s", prefix, got.Stderr)
	}
}

func testCachedByDefault(t *testing.T, w *workspace) {
	env, first := w.container(t), harness.Dir(t)
	test := func(flags ...string) harness.Result {
		return w.run(t, env, slices.Concat([]string{"gpushard", "bazel"}, flags, []string{"test", "//..."})...)
	}
	w.run(t, env, "gpushard", "cache", "explain").Want(t, 2, "no build of this workspace is recorded")
	wantLastLine(t, test("--report-dir", first), "0 hits, 4 misses (0% hit rate); top cause: new actions with no earlier build")
	if run, err := report.Load(first); err != nil || run.Cache == nil || run.Cache.Misses != 4 {
		t.Fatalf("the report has %+v, %v", run.Cache, err)
	}

	wantLastLine(t, test(), "up to date")
	w.run(t, env, "gpushard", "cache", "explain", "--min-hit-rate", "100%").Want(t, 0, "up to date")

	// Each of these logs only what it reruns, and is still compared with all that came before.
	wantLastLine(t, test("--simulate", "2xgfx90a"), "0 hits, 1 miss (0% hit rate); top cause: platform GPU class")
	harness.WriteFiles(t, w.dir, map[string]string{"kernel.cc": "int edited;\n"})
	wantLastLine(t, w.run(t, env, "gpushard", "bazel", "build", "//:package"), "0 hits, 2 misses (0% hit rate); top cause: source kernel.cc")
	wantCauses(t, w.explain(t, env), "source kernel.cc")
	wantCauses(t, w.explain(t, env, "--against", first), "source kernel.cc")
	w.run(t, env, "gpushard", "cache", "explain", "--min-hit-rate", "0.5").Want(t, 1, "under --min-hit-rate 50%")

	w.reset(t)
	w.run(t, nil, w.bazel, "clean").Want(t, 0)
	env = append(env, "GPUSHARD_DISK_CACHE_GIB=0.000001")
	wantLastLine(t, test(), "4 hits, 0 misses (100% hit rate)")
	home, _ := strings.CutPrefix(env[0], "XDG_CACHE_HOME=")
	size := 0
	for _, content := range readTree(t, filepath.Join(home, "gpushard", "disk-cache")) {
		size += len(content)
	}
	if size > 1074 {
		t.Errorf("the disk cache holds %d bytes, over its limit", size)
	}
}

func testCacheRemembers(t *testing.T, w *workspace) {
	const password, header, named, unnamed, argument = "url-Pa55word", "header-Pa55word", "named-Pa55word", "innocent-Pa55word", "arg-Pa55word"
	server := cacheserver.StartNginx(t, cacheserver.NginxOptions{User: "ci", Password: password})
	url, reports := strings.Replace(server.URL, "://", "://ci:"+password+"@", 1), harness.Dir(t)
	var printed string
	test := func(env []string, suffix string, flags ...string) explain.Explanation {
		dir := filepath.Join(reports, suffix)
		got := w.run(t, env, append([]string{
			"gpushard", "bazel", "--cache", url, "--report-dir", dir, "test", "//...", "--remote_header=x-team=" + header,
			"--test_env=API_TOKEN=" + named, "--test_env=SETTING=" + unnamed + suffix, "--test_arg=" + argument + suffix,
		}, flags...)...).Want(t, 0)
		for line := range strings.Lines(got.Stderr) {
			if strings.HasPrefix(line, "gpushard:") {
				printed += line
			}
		}
		printed += w.run(t, env, "gpushard", "cache", "explain", "--format", "markdown", dir).Want(t, 0).Stdout
		return w.explain(t, env)
	}
	wantCauses(t, test(w.container(t), "1", "--action_env=XLA_FLAGS=--xla_a=1"), "new actions with no earlier build")

	// A pull request falls back on its target's build, and leaves nothing behind since it may not upload.
	before := len(readTree(t, server.Root))
	pullRequest := w.container(t, "GPUSHARD_BRANCH=feature", "GITHUB_BASE_REF=main")
	explanation := test(pullRequest, "2", "--action_env=XLA_FLAGS=--xla_a=2", "--noremote_upload_local_results")
	wantCauses(t, explanation, "env XLA_FLAGS", "env SETTING", "args //:kernel_test")
	if top := explanation.Causes[0]; top.Old != "--xla_a=1" || top.New != "--xla_a=2" || !strings.Contains(explanation.Against, "branch main") {
		t.Errorf("got %+v against %q", top, explanation.Against)
	}
	stored := readTree(t, server.Root)
	if len(stored) != before {
		t.Errorf("a build with uploads off took the cache from %d entries to %d", before, len(stored))
	}
	wantCauses(t, w.explain(t, nil, "--against", filepath.Join(reports, "1"), filepath.Join(reports, "2")),
		"env XLA_FLAGS", "env SETTING", "args //:kernel_test")

	endpoint, err := store.FromURL(url, nil)
	if err != nil {
		t.Fatal(err)
	}
	client := records.Open(endpoint, func(err error) { t.Error(err) })
	defer client.Close()
	scope := records.Scope{Project: "example.com/kernels", Branch: "main"}
	record, _ := client.Load(context.Background(), scope, "bazel-timings")
	if timings, err := history.Decode(record.Data); err != nil || timings["//:kernel_test"].Measured == 0 {
		t.Errorf("the cache has the timings %v, %v", timings, err)
	}

	// Bazel itself uploads command lines, so of the cache only gpushard's records are searched.
	published := readTree(t, reports)
	published["output"], published["timings"] = []byte(printed), record.Data
	record, _ = client.Load(context.Background(), scope, "fingerprint-2")
	published["cached "+explain.FingerprintFile] = record.Data
	for name, content := range published {
		if strings.HasSuffix(name, explain.FingerprintFile) {
			if content = decompress(t, content); !bytes.Contains(content, []byte("API_TOKEN")) {
				t.Errorf("%s lacks the variables' names", name)
			}
		}
		if bytes.Contains(content, []byte("Pa55word")) {
			t.Errorf("%s holds a secret:\n%s", name, content)
		}
	}
	logs, _ := filepath.Glob(strings.TrimPrefix(pullRequest[2], "XDG_CACHE_HOME=") + "/gpushard/bazel/*/*/private/execution.log")
	if len(logs) != 1 {
		t.Fatalf("the raw logs are %q", logs)
	}
	if info, err := os.Stat(filepath.Dir(logs[0])); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the raw log's folder is %v, %v", info.Mode(), err)
	}
}

// testRemembersOverGRPC edits a test's script, which Bazel writes itself with no action in the log.
func testRemembersOverGRPC(t *testing.T, w *workspace) {
	server := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{Instance: "team", Headers: map[string]string{"x-key": "open"}})
	test := func(flags ...string) harness.Result {
		return w.run(t, w.container(t), append([]string{
			"gpushard", "bazel", "--cache", server.URL, "test", "//...", "--remote_instance_name=team", "--remote_header=x-key=open",
		}, flags...)...)
	}
	wantLastLine(t, test(), "0 hits, 4 misses (0% hit rate); top cause: new actions with no earlier build")
	harness.WriteFiles(t, w.dir, map[string]string{"BUILD": strings.Replace(chain, `script = "`, `script = "true; `, 1)})
	wantLastLine(t, test(), "3 hits, 1 miss (75% hit rate); top cause: source BUILD")

	// For the readers of its events, Bazel uploads some files even with uploads off. The raw log must not be one.
	wantLastLine(t, test("--noremote_upload_local_results", "--build_event_binary_file="+filepath.Join(w.scratch, "events")), "4 hits, 0 misses")
	for hash, blob := range server.Blobs() {
		if build, err := fingerprint.FromLog(bytes.NewReader(blob)); err == nil && len(build.Actions) > 0 {
			t.Errorf("the blob %s is an execution log", hash)
		}
	}
}

func testReadOnly(t *testing.T, w *workspace) {
	server := cacheserver.StartNginx(t, cacheserver.NginxOptions{})
	for _, args := range []string{"--cache " + server.URL + " test //...", "test //... --remote_upload_local_results --remote_cache=" + server.URL} {
		wantLastLine(t, w.run(t, w.container(t, "GPUSHARD_CACHE_READ_ONLY=true"), strings.Fields("gpushard bazel "+args)...), "0 hits, 4 misses")
		if stored := readTree(t, server.Root); len(stored) > 0 {
			t.Errorf("%s: a read-only run uploaded %d entries", args, len(stored))
		}
	}
}

func testSecretsUnderInnocentNames(t *testing.T, w *workspace) {
	reports := harness.Dir(t)
	harness.WriteFiles(t, w.dir, map[string]string{
		"cache.bazelrc": "build --repo_env=API_KEY=swordfish --remote_header=x-team=mackerel",
		"BUILD":         strings.Replace(chain, `script = "`, `script = "echo $A $B; exit 1; `, 1),
	})
	test := "test //... --test_env=A=swordfish --test_env=MY_TOKEN=herring --test_env B=herring --test_arg mackerel --test_env=C=trout"
	got := w.run(t, w.container(t), strings.Fields("gpushard bazel --report-dir "+reports+"/alone "+test)...)
	got.Want(t, 3, "to rerun what failed", "--test_env=C=trout")
	harness.WriteFiles(t, w.scratch, map[string]string{"ci.sh": "gpushard bazel " + test})
	w.run(t, nil, "gpushard", "exec", "--report-dir", reports+"/script", "--", "sh", filepath.Join(w.scratch, "ci.sh")).Want(t, 3)
	published := readTree(t, reports)
	_, rerun, _ := strings.Cut(got.Stdout+got.Stderr, "to rerun what failed")
	published["the rerun line"] = []byte(rerun)
	for name, content := range published {
		for _, value := range []string{"swordfish", "herring", "mackerel"} {
			if bytes.Contains(content, []byte(value)) {
				t.Errorf("%s holds %s", name, value)
			}
		}
	}
}

func testBadCache(t *testing.T, w *workspace) {
	log := filepath.Join(w.scratch, "users.json")
	got := w.run(t, w.container(t), "gpushard", "bazel", "--cache", "http://"+cacheserver.Refusing(t),
		"test", "//...", "--remote_retries=0", "--execution_log_json_file="+log)
	wantLastLine(t, got, "0 hits, 4 misses (0% hit rate); top cause: cache-error connection refused")
	if warnings := strings.Count(got.Stderr, "gpushard: warning:"); warnings != 1 {
		t.Errorf("want one warning:\n%s", got.Stderr)
	}
	if !strings.Contains(harness.ReadFile(t, log), "//:kernel_test") {
		t.Error("the log that the user asked for lacks the test")
	}
}

func decompress(t *testing.T, fingerprint []byte) []byte {
	t.Helper()
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	plain, err := decoder.DecodeAll(fingerprint[bytes.IndexByte(fingerprint, '\n')+2:], nil)
	if err != nil {
		t.Fatal(err)
	}
	return plain
}

func readTree(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path], err = os.ReadFile(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
