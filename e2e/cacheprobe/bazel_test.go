package cacheprobe

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
)

// Bazel and the client get the same flags, so each must find what the other would.
func TestClientAndBazelShareEachCache(t *testing.T) {
	t.Parallel()
	dir, env := harness.Dir(t), harness.Env(t)
	workspace, log := filepath.Join(dir, "workspace"), filepath.Join(dir, "log.json")
	harness.WriteFiles(t, workspace, map[string]string{
		"MODULE.bazel": "",
		"BUILD":        "load(':rule.bzl', 'greet')\ngreet(name = 'hello')\n",
		"rule.bzl": `def _greet(ctx):
    out = ctx.actions.declare_file("hello.txt")
    ctx.actions.run_shell(outputs = [out], command = "echo hello > " + out.path)
    return DefaultInfo(files = depset([out]))

greet = rule(_greet)
`,
		"helper": "#!/bin/sh\ncat >/dev/null\necho '{\"headers\": {\"x-helper\": [\"yes\"]}}'\n",
	})
	startup := []string{harness.Bazel(t, harness.Bazel7), "--output_base=" + filepath.Join(dir, "out"), "--nohome_rc", "--max_idle_secs=60"}
	bazel := func(t *testing.T, args ...string) harness.Result {
		return harness.Run(t, workspace, env, slices.Concat(startup, args)...)
	}
	t.Cleanup(func() { bazel(t, "shutdown") })
	rebuild := func(t *testing.T, flags []string) harness.Result {
		_ = os.Remove(filepath.Join(workspace, "bazel-bin", "hello.txt"))
		return bazel(t, append([]string{"build", ":hello", "--remote_download_all", "--execution_log_json_file=" + log}, flags...)...)
	}

	tls, disk := cacheserver.NewCertificates(t), harness.Dir(t)
	https := cacheserver.StartNginx(t, cacheserver.NginxOptions{TLS: tls, User: "ci", Password: password})
	grpcs := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{
		TLS: tls, Instance: "team/gpu", Headers: map[string]string{"x-api-key": password, "x-helper": "yes"},
	})
	for _, test := range []struct {
		name, hit string
		flags     []string
		evict     func()
	}{
		{"directory", "1 disk cache hit", []string{"--disk_cache=" + disk}, func() { _ = os.RemoveAll(filepath.Join(disk, "cas")) }},
		{
			"https", "1 remote cache hit",
			append(tls.Flags(), "--remote_cache="+strings.Replace(https.URL, "//", "//ci:"+password+"@", 1)+"/prefix"),
			func() { _ = os.RemoveAll(filepath.Join(https.Root, "prefix", "cas")) },
		},
		{
			"grpcs", "1 remote cache hit",
			append(tls.Flags(), "--remote_cache="+grpcs.URL, "--remote_instance_name=team/gpu",
				"--remote_cache_header=x-api-key="+password, "--credential_helper=%workspace%/helper"),
			grpcs.EvictBlobs,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			endpoints, err := store.FromOptions(bazelrc.ParseFlags(test.flags), workspace, env)
			if err != nil {
				t.Fatal(err)
			}
			client := records.Open(endpoints[0], func(err error) { t.Error(err) })
			defer client.Close()
			rebuild(t, test.flags).Want(t, 0)
			rebuild(t, test.flags).Want(t, 0, test.hit)

			actions := []store.Digest{loggedAction(t, log), {Hash: strings.Repeat("0", 64), Size: 1}}
			check := func(want ...store.State) {
				if got := client.Check(t.Context(), actions); !slices.Equal(got, want) {
					t.Errorf("states are %v, want %v", got, want)
				}
			}
			check(store.Present, store.Absent)
			test.evict()
			check(store.Incomplete, store.Absent)
		})
	}
}

func loggedAction(t *testing.T, log string) store.Digest {
	t.Helper()
	var spawn struct {
		Digest struct {
			Hash      string
			SizeBytes int64 `json:",string"`
		}
	}
	if err := json.Unmarshal([]byte(harness.ReadFile(t, log)), &spawn); err != nil {
		t.Fatal(err)
	}
	return store.Digest{Hash: spawn.Digest.Hash, Size: spawn.Digest.SizeBytes}
}
