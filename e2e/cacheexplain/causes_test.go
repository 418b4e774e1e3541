package cacheexplain

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/cache/explain"
)

type plantedCause struct {
	name     string
	old, now job
	causes   []string
	// actions is how many missed for the first cause.
	actions int
	// fix is in the first cause's printed fix. It is passed to Bazel as a flag, unless apply says how to follow it.
	fix   string
	apply func(job) job
	// changesKeys marks a fix after which the cache must be filled again.
	changesKeys bool
}

func flags(words ...string) job { return job{flags: words} }

func withTargets(text string) job { return job{files: map[string]string{"BUILD": chain + text}} }

func instead(fixed job) func(job) job { return func(job) job { return fixed } }

func plantedCauses() []plantedCause {
	const (
		compile  = `genrule(name = "compile", outs = ["c.o"], tools = ["@local_compiler//:wrapper.sh"], cmd = "$(location @local_compiler//:wrapper.sh) > $@")`
		include  = `genrule(name = "include", outs = ["i.o"], cmd = "true -I$(ROOT)/include $(OPT); echo > $@")`
		stamped  = `genrule(name = "version", outs = ["v.h"], stamp = -1, cmd = "echo > $@")`
		consumer = "\n" + `genrule(name = "link", srcs = [":table"], outs = ["linked"], cmd = "rev $< > $@")`
	)
	tagged := func(tag string) job { return withTargets(`script_test(name = "tagged_test", tags = ["` + tag + `"])`) }
	random := withTargets(`genrule(name = "table", outs = ["t.inc"], tags = ["no-cache"], cmd = "date +%N > $@")` + consumer)
	path := func(dir string) []string { return []string{"PATH=" + dir + ":/usr/bin:/bin"} }
	return []plantedCause{
		{
			name: "PATH", old: job{env: path("/opt/runner-1/bin")}, now: job{env: path("/opt/runner-2/bin")},
			causes: []string{"env PATH"}, actions: 4, fix: "--incompatible_strict_action_env", changesKeys: true,
		},
		{
			name: "word order", old: flags("--action_env=XLA_FLAGS=--xla_a=1 --xla_b=2"), now: flags("--action_env=XLA_FLAGS=--xla_b=2 --xla_a=1"),
			causes: []string{"env XLA_FLAGS"}, actions: 4, fix: `--action_env=XLA_FLAGS="--xla_a=1 --xla_b=2"`,
		},
		{
			name: "device index", old: flags("--test_env=HIP_VISIBLE_DEVICES=0"), now: flags("--test_env=HIP_VISIBLE_DEVICES=3"),
			causes: []string{"env HIP_VISIBLE_DEVICES"}, actions: 1, fix: "Remove --test_env=HIP_VISIBLE_DEVICES", apply: instead(job{}), changesKeys: true,
		},
		{
			name: "timeout", old: flags("--test_timeout=100"), now: flags("--test_timeout=200"),
			causes: []string{"env TEST_TIMEOUT"}, actions: 1, fix: "--test_timeout=100",
		},
		{
			name:   "platform",
			old:    flags("--remote_default_exec_properties=container-image=docker://rocm:6.3"),
			now:    flags("--remote_default_exec_properties=container-image=docker://rocm:6.4"),
			causes: []string{"platform container-image"}, actions: 4, fix: "--remote_default_exec_properties=container-image=docker://rocm:6.3",
			apply: instead(flags("--remote_default_exec_properties=container-image=docker://rocm:6.3")), // Bazel refuses a name given twice
		},
		{
			name: "absolute path", old: withTargets(include).with("--define=ROOT=/work/job-1", "--define=OPT="),
			now:    withTargets(include).with("--define=ROOT=/work/job-2", "--define=OPT="),
			causes: []string{"absolute-path /work/job-2"}, actions: 1, fix: "relative",
			apply: func(j job) job { return j.with("--define=ROOT=.") }, changesKeys: true,
		},
		{
			name: "arguments", old: withTargets(include).with("--define=ROOT=.", "--define=OPT=-DLEVEL=1"),
			now:    withTargets(include).with("--define=ROOT=.", "--define=OPT=-DLEVEL=2"),
			causes: []string{"args -DLEVEL"}, actions: 1, fix: "the same options", apply: func(j job) job { return j.with("--define=OPT=-DLEVEL=1") },
		},
		{
			name: "generated compiler wrapper", old: job{files: withTargets(compile).files, env: []string{"GPU_TARGETS=gfx90a"}},
			now:    job{env: []string{"GPU_TARGETS=gfx942"}},
			causes: []string{"toolchain external/local_compiler/wrapper.sh"}, actions: 1, fix: "--repo_env=NAME=VALUE",
			apply: func(j job) job { return j.with("--repo_env=GPU_TARGETS=gfx90a") },
		},
		{
			name: "not reproducible", old: random, now: random,
			causes: []string{"nondeterministic //:table", "uncacheable //:table"}, actions: 2, fix: "Keep times",
			apply: instead(withTargets(`genrule(name = "table", outs = ["t.inc"], cmd = "echo 1 > $@")` + consumer)), changesKeys: true,
		},
		{
			name: "stamping", old: withTargets(stamped).with("--stamp", "--embed_label=1"), now: flags("--stamp", "--embed_label=2"),
			causes: []string{"stamp status files"}, actions: 1, fix: "--nostamp", changesKeys: true,
		},
		{
			name: "local", old: tagged("local"), causes: []string{"uncacheable //:tagged_test"}, fix: "no-sandbox",
			apply: instead(tagged("no-sandbox")), changesKeys: true,
		},
		{
			name: "no-remote", old: tagged("no-remote"), causes: []string{"uncacheable //:tagged_test"}, fix: "no-remote-exec",
			apply: instead(tagged("no-remote-exec")), changesKeys: true,
		},
		{
			name: "source", now: job{files: map[string]string{"kernel.cc": "int edited;\n"}},
			causes: []string{"source kernel.cc"}, actions: 3, fix: "Nothing to fix", apply: instead(job{}),
		},
		{
			name: "two at once", old: job{env: path("/opt/runner-1/bin")},
			now:    job{env: path("/opt/runner-2/bin"), flags: []string{"--test_env=HIP_VISIBLE_DEVICES=3"}},
			causes: []string{"env PATH", "env HIP_VISIBLE_DEVICES"}, actions: 4, fix: "--incompatible_strict_action_env",
			apply: func(j job) job { return job{env: j.env, flags: []string{"--incompatible_strict_action_env"}} }, changesKeys: true,
		},
	}
}

func TestBazel7(t *testing.T) {
	w := newWorkspace(t, harness.Bazel7)
	for i, planted := range plantedCauses() {
		w.scenario(t, planted.name, func(t *testing.T) { testPlantedCause(t, w, planted, []string{"compact", "json", "binary"}[i%3]) })
	}
	w.scenario(t, "cache only for test", func(t *testing.T) { testNoCache(t, w) })
	w.scenario(t, "uploads off, then eviction", func(t *testing.T) { testUploadsOffAndEviction(t, w) })
	w.scenario(t, "cache errors", func(t *testing.T) { testCacheErrors(t, w) })
	w.scenario(t, "cached by default", func(t *testing.T) { testCachedByDefault(t, w) })
	w.scenario(t, "the cache remembers", func(t *testing.T) { testCacheRemembers(t, w) })
	w.scenario(t, "a gRPC cache remembers", func(t *testing.T) { testRemembersOverGRPC(t, w) })
	w.scenario(t, "tags", func(t *testing.T) { testTags(t, w, "external", "local", "no-cache") })
	w.scenario(t, "read-only", func(t *testing.T) { testReadOnly(t, w) })
	w.scenario(t, "secrets under innocent names", func(t *testing.T) { testSecretsUnderInnocentNames(t, w) })
	w.scenario(t, "a bad cache", func(t *testing.T) { testBadCache(t, w) })
	w.scenario(t, "a fix is not blamed", func(t *testing.T) { testAFixIsNotBlamed(t, w) })
	w.scenario(t, "edited rules and settings", func(t *testing.T) { testEditedRules(t, w) })
	w.scenario(t, "own flags are not blamed", func(t *testing.T) { testOwnFlagsAreNotBlamed(t, w) })
	w.scenario(t, "status keys", func(t *testing.T) { testStatusKeys(t, w) })
	w.scenario(t, "missing digest", func(t *testing.T) { testMissingDigest(t, w) })
	w.scenario(t, "refused credentials", func(t *testing.T) { testRefusedCredentials(t, w) })
	w.scenario(t, "another compiler", func(t *testing.T) { testAnotherCompiler(t, w) })
}

func (w *workspace) scenario(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		w.reset(t)
		test(t)
	})
}

func testPlantedCause(t *testing.T, w *workspace, planted plantedCause, format string) {
	cache := "--remote_cache=" + cacheserver.StartNginx(t, cacheserver.NginxOptions{}).URL
	old, now := w.build(t, "compact", planted.old.with(cache)), w.build(t, format, planted.now.with(cache))
	wantCauses(t, w.explainWithEvents(t, old, now), planted.causes...)
	explanation := w.explainLogs(t, old, now)
	wantCauses(t, explanation, planted.causes...)
	top := explanation.Causes[0]
	if top.Actions != cmp.Or(planted.actions, top.Actions) || !strings.Contains(top.Fix, planted.fix) {
		t.Fatalf("want %d actions and %q in the fix of %+v", planted.actions, planted.fix, top)
	}

	apply := planted.apply
	if apply == nil {
		apply = func(j job) job { return j.with(strings.ReplaceAll(planted.fix, `"`, "")) }
	}
	if planted.changesKeys {
		old = w.build(t, format, apply(planted.old).with(cache))
	}
	wantAllHits(t, w.explainLogs(t, old, w.build(t, format, apply(planted.now).with(cache))))
}

func wantAllHits(t *testing.T, explanation explain.Explanation) {
	t.Helper()
	wantCauses(t, explanation)
	if explanation.Hits == 0 || explanation.Hits != explanation.Spawns {
		t.Fatalf("want only hits, got %s", explanation.Line())
	}
}

// testTags demands that of the tags that keep a test to itself, just these are found to forbid caching.
func testTags(t *testing.T, w *workspace, want ...string) {
	t.Helper()
	tagged := withTargets(`[script_test(name = tag, tags = [tag]) for tag in ["exclusive", "external", "local", "no-cache"]]`)
	log := w.build(t, "binary", tagged.with("--disk_cache="+harness.Dir(t))).log
	var got []string
	for _, cause := range w.explain(t, nil, log).Causes {
		if cause.Kind == explain.Uncacheable {
			got = append(got, strings.TrimPrefix(cause.Subject, "//:"))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("uncacheable: got %q, want %q", got, want)
	}
}

func testNoCache(t *testing.T, w *workspace) {
	url := cacheserver.StartNginx(t, cacheserver.NginxOptions{}).URL
	old := w.build(t, "compact", job{files: map[string]string{"cache.bazelrc": "test --remote_cache=" + url}})
	now := w.build(t, "compact", job{command: "build"})
	wantCauses(t, w.explainLogs(t, old, now), "no-cache no cache configured")
	wantCauses(t, w.explainWithEvents(t, old, now), "no-cache bazel build")
	w.run(t, nil, "gpushard", "bazel", "build", "//:other").Want(t, 0, `cache.bazelrc:1 sets a remote cache under "test"`)

	fixed := w.build(t, "compact", job{command: "build", files: map[string]string{"cache.bazelrc": "build --remote_cache=" + url}})
	wantAllHits(t, w.explainLogs(t, old, fixed))
}

func testUploadsOffAndEviction(t *testing.T, w *workspace) {
	server := cacheserver.StartNginx(t, cacheserver.NginxOptions{})
	writer := flags("--remote_cache=" + server.URL)
	reader := writer.with("--noremote_upload_local_results")
	old, now := w.build(t, "compact", reader), w.build(t, "compact", reader)
	wantCauses(t, w.explainLogs(t, old, now), "unknown same key")
	wantCauses(t, w.explainLogs(t, old, now, "--cache", server.URL), "not-uploaded absent from the cache")
	wantCauses(t, w.explainWithEvents(t, old, now), "not-uploaded --noremote_upload_local_results")

	uploaded, hit := w.build(t, "compact", reader.with("--remote_upload_local_results")), w.build(t, "compact", reader)
	wantAllHits(t, w.explainLogs(t, uploaded, hit))

	if err := os.RemoveAll(filepath.Join(server.Root, "ac")); err != nil {
		t.Fatal(err)
	}
	now = w.build(t, "compact", writer)
	wantCauses(t, w.explainLogs(t, hit, now), "unknown same key")
	wantCauses(t, w.explainLogs(t, hit, now, "--cache", server.URL), "evicted the cache")
	wantCauses(t, w.explainWithEvents(t, uploaded, now), "evicted "+server.URL)

	if err := os.RemoveAll(filepath.Join(server.Root, "cas")); err != nil {
		t.Fatal(err)
	}
	lost := w.build(t, "compact", reader)
	wantCauses(t, w.explainWithEvents(t, now, lost, "--cache", server.URL), "evicted lost outputs")
}

func testCacheErrors(t *testing.T, w *workspace) {
	guarded := cacheserver.StartNginx(t, cacheserver.NginxOptions{User: "ci", Password: "password"})
	allowed := flags("--remote_cache=" + strings.Replace(guarded.URL, "://", "://ci:password@", 1))
	old := w.build(t, "compact", allowed)
	denied := w.build(t, "compact", flags("--remote_cache="+guarded.URL))
	wantCauses(t, w.explainWithEvents(t, old, denied), "cache-error 401 unauthorized")
	wantAllHits(t, w.explainLogs(t, old, w.build(t, "compact", allowed)))

	dead := w.build(t, "compact", flags("--remote_cache=http://"+cacheserver.Refusing(t)))
	wantCauses(t, w.explainWithEvents(t, old, dead), "cache-error connection refused")

	small := withTargets(`genrule(name = "big", outs = ["big.so"], cmd = "seq 100000 > $@")`).
		with("--remote_cache=" + cacheserver.StartNginx(t, cacheserver.NginxOptions{MaxBodySize: "64k"}).URL)
	old = w.build(t, "compact", small)
	wantCauses(t, w.explainWithEvents(t, old, w.build(t, "compact", small)), "cache-error 413 too large")
}

// TestOtherReleases follows a source change and a variable through each log format, and through gpushard's own choice of log.
func TestOtherReleases(t *testing.T) {
	for version, formats := range map[string][]string{harness.Bazel6: {"json", "binary"}, harness.Bazel9: {"json", "binary", "compact"}} {
		t.Run(version, func(t *testing.T) {
			w := newWorkspace(t, version)
			cache := flags("--disk_cache=" + filepath.Join(w.scratch, "cache"))
			old := w.build(t, formats[0], cache)
			for _, format := range formats {
				edited := cache.with("--test_env=HIP_VISIBLE_DEVICES=" + format)
				edited.files = map[string]string{"kernel.cc": format}
				explanation := w.explainLogs(t, old, w.build(t, format, edited))
				wantCauses(t, explanation, "source kernel.cc", "env HIP_VISIBLE_DEVICES")
				if explanation.Hits != 1 || explanation.Causes[0].Actions != 3 || explanation.Causes[0].Seconds == 0 {
					t.Errorf("%s: want 1 hit and 3 timed misses, got %s", format, explanation.Line())
				}
			}
			if version == harness.Bazel6 {
				testTags(t, w, "exclusive", "external", "local", "no-cache")
			}
			w.reset(t)
			testCachedByDefault(t, w)
		})
	}
}
