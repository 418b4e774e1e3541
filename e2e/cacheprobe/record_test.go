package cacheprobe

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
)

var (
	mainBranch    = records.Scope{Project: "p", Branch: "main"}
	featureBranch = records.Scope{Project: "p", Branch: "feature", Fallbacks: []string{"main"}}
)

func openClient(t *testing.T, address string) (client *records.Client, warnings *[]string) {
	t.Helper()
	endpoint, err := store.FromURL(address, nil)
	if err != nil {
		t.Fatal(err)
	}
	warnings = new([]string)
	client = records.Open(endpoint, func(err error) { *warnings = append(*warnings, err.Error()) })
	t.Cleanup(client.Close)
	return client, warnings
}

func TestRecordsOnEachProtocol(t *testing.T) {
	t.Parallel()
	disk := harness.Dir(t)
	nginx, grpc := cacheserver.StartNginx(t, cacheserver.NginxOptions{}), cacheserver.StartGRPC(t, cacheserver.GRPCOptions{})
	// large takes several gRPC messages, and more than one could hold.
	large, small := bytes.Repeat([]byte("timing\n"), 700_000), []byte("from the feature branch")
	damageFiles := func(root string) func() {
		return func() {
			_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
				if data, _ := os.ReadFile(path); bytes.Equal(data, small) {
					return os.WriteFile(path, bytes.ToUpper(small), 0o644)
				}
				return nil
			})
		}
	}
	for address, damage := range map[string]func(){
		disk: damageFiles(disk), nginx.URL: damageFiles(nginx.Root),
		grpc.URL: func() {
			for hash, data := range grpc.Blobs() {
				if bytes.Equal(data, small) {
					grpc.SetBlob(hash, bytes.ToUpper(small))
				}
			}
		},
	} {
		client, warnings := openClient(t, address)
		save := func(scope records.Scope, data []byte) {
			t.Helper()
			if !client.Save(t.Context(), scope, "timings", data) {
				t.Fatalf("%s: not saved: %q", address, *warnings)
			}
		}
		want := func(scope records.Scope, kind, branch string, data []byte) {
			t.Helper()
			got, found := client.Load(t.Context(), scope, kind)
			if found != (branch != "") || got.Branch != branch || !bytes.Equal(got.Data, data) {
				t.Errorf("%s: got %d bytes from %q, want %d from %q", address, len(got.Data), got.Branch, len(data), branch)
			}
		}
		want(featureBranch, "timings", "", nil)
		save(mainBranch, large)
		want(featureBranch, "timings", "main", large)
		want(featureBranch, "fingerprint", "", nil)
		want(records.Scope{Project: "other", Branch: "main"}, "timings", "", nil)
		save(mainBranch, nil)
		save(featureBranch, small)
		want(featureBranch, "timings", "feature", small)
		want(mainBranch, "timings", "main", nil)
		if len(*warnings) > 0 {
			t.Errorf("a sound cache gave warnings: %q", *warnings)
		}

		damage()
		want(featureBranch, "timings", "main", nil)
		want(featureBranch, "timings", "main", nil)
		if len(*warnings) != 1 || !strings.Contains((*warnings)[0], "does not match its digest") {
			t.Errorf("%s: warnings are %q, want one about the digest", address, *warnings)
		}
		save(featureBranch, small)
		want(featureBranch, "timings", "feature", small)
	}
}

func TestBadCacheCostsOneWarningAndBoundedTime(t *testing.T) {
	t.Parallel()
	for _, test := range [][2]string{
		{"too slow", "http://ci:" + password + "@" + cacheserver.Silent(t)},
		{"too slow", cacheserver.StartNginx(t, cacheserver.NginxOptions{Directives: "limit_rate 10; return 404;"}).URL},
		{"authentication failed", cacheserver.StartNginx(t, cacheserver.NginxOptions{User: "ci", Password: password}).URL},
		{"connection refused", "grpc://" + cacheserver.Refusing(t)},
		{"HTTP 503", cacheserver.StartNginx(t, cacheserver.NginxOptions{Directives: "return 503;"}).URL},
		{"corrupt entry", cacheserver.StartNginx(t, cacheserver.NginxOptions{Directives: "return 200 garbage;"}).URL},
	} {
		cause, address := test[0], test[1]
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			client, warnings := openClient(t, address)
			start := time.Now()
			for range 5 {
				_, found := client.Load(t.Context(), featureBranch, "timings")
				states := client.Check(t.Context(), []store.Digest{{Hash: strings.Repeat("a", 64), Size: 1}})
				client.Save(t.Context(), featureBranch, "timings", []byte("x"))
				if found || states[0] != store.Unknown {
					t.Fatalf("found %v and state %v from a bad cache", found, states[0])
				}
			}
			if len(*warnings) != 1 || !strings.Contains((*warnings)[0], cause) || strings.Contains((*warnings)[0], password) {
				t.Errorf("warnings are %q, want one with no secret", *warnings)
			}
			if waited := time.Since(start); waited >= 2*store.Patience {
				t.Errorf("waited %v: the calls do not share one allowance", waited)
			}
		})
	}
}

func TestReadOnlyClientWritesNothing(t *testing.T) {
	t.Parallel()
	cache := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{})
	endpoints, err := store.FromOptions(bazelrc.ParseFlags([]string{"--remote_cache", cache.URL, "--remote_upload_local_results=no"}), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	if records.Open(endpoints[0], nil).Save(t.Context(), mainBranch, "timings", []byte("x")) || len(cache.Blobs()) > 0 {
		t.Error("a record was saved with uploads off")
	}
}

func TestRecordsFollowTheServersDigestFunction(t *testing.T) {
	t.Parallel()
	open := func(flags ...string) *records.Client {
		endpoints, err := store.FromOptions(bazelrc.ParseFlags(flags), "", nil)
		if err != nil {
			t.Fatal(err)
		}
		client := records.Open(endpoints[0], func(err error) { t.Error(err) })
		t.Cleanup(client.Close)
		return client
	}
	start := func(functions ...remote.DigestFunction_Value) string {
		return "--remote_cache=" + cacheserver.StartGRPC(t, cacheserver.GRPCOptions{Functions: functions}).URL
	}
	const useBLAKE3 = "--digest_function=blake3"
	only, byDefault, both := start(blake3First[0]), start(blake3First...), start(blake3First[1], blake3First[0])
	for name, clients := range map[string][2]*records.Client{
		"only BLAKE3":                         {open(only), open(only)},
		"BLAKE3 by default":                   {open(byDefault, useBLAKE3), open(byDefault, useBLAKE3)},
		"saved before Bazel turned to BLAKE3": {open(both), open(both, useBLAKE3)},
	} {
		clients[0].Save(t.Context(), mainBranch, "timings", []byte(name))
		if got, _ := clients[1].Load(t.Context(), mainBranch, "timings"); string(got.Data) != name {
			t.Errorf("%s: got %q", name, got.Data)
		}
	}
}

func TestHungCacheIsPointedOut(t *testing.T) {
	t.Parallel()
	endpoint, err := store.FromURL("grpc://"+cacheserver.Silent(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	if store.WatchForHang(endpoint, func(err error) { t.Error(err) })() {
		t.Error("a watch that was stopped at once found a hang")
	}
	warnings := make(chan error, 1)
	stop := store.WatchForHang(endpoint, func(err error) { warnings <- err })
	if warning := <-warnings; !strings.Contains(warning.Error(), "--remote_timeout") || !stop() {
		t.Errorf("got %v", warning)
	}
}
