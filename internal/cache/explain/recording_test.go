package explain

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/bep"
	"gpushard/internal/format/execlog/logtest"
)

func TestFlags(t *testing.T) {
	const retries = " --experimental_remote_cache_eviction_retries=5"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	for _, c := range []struct{ version, options, cache, want string }{
		{"6.6.0", "", "", "--disk_cache=HOME/gpushard/disk-cache --experimental_execution_log_file=LOG"},
		{"7.0.2", "--disk_cache=", "", "--execution_log_binary_file=LOG --noexecution_log_sort"},
		{"7.2.1", "--remote_executor=grpc://localhost:1", "", "--experimental_execution_log_compact_file=LOG"},
		{
			"7.7.1", "--remote_cache=grpc://localhost:1 --noremote_upload_local_results --bes_backend=grpc://localhost:1", "",
			"--execution_log_binary_file=LOG --noexecution_log_sort",
		},
		{"7.7.1", "", "", "--disk_cache=HOME/gpushard/disk-cache" + retries + " --execution_log_compact_file=LOG"},
		{"9.0.0", "--remote_cache=http://localhost:1 --execution_log_json_file=mine", "", ""},
		{"9.0.0", "--remote_cache=http://localhost:1", server.URL, "--remote_cache=" + server.URL + " --execution_log_compact_file=LOG"},
	} {
		home := t.TempDir()
		recording, err := Record(Command{
			Dir: home, Workspace: home, Env: environ.Env{"XDG_CACHE_HOME=" + home}, Version: bazelrc.ParseVersion(c.version),
			Options: bazelrc.ParseFlags(strings.Fields(c.options)), Cache: c.cache, PrivateDir: "/private",
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.NewReplacer(home, "HOME", "/private/execution.log", "LOG").Replace(strings.Join(recording.Flags, " ")); got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.version, c.options, got, c.want)
		}
	}
}

func TestADeadCacheIsKeptFromBazel(t *testing.T) {
	silent, closed := httptest.NewUnstartedServer(nil), httptest.NewUnstartedServer(nil)
	defer silent.Close()
	closed.Close()
	for address, want := range map[string]string{
		"http://me:hunter2@" + silent.Listener.Addr().String(): errorTimeout,
		"grpc://" + closed.Listener.Addr().String():            errorRefused,
	} {
		var warnings []string
		home := t.TempDir()
		recording, err := Record(Command{
			Dir: home, Workspace: home, Env: environ.Env{"XDG_CACHE_HOME=" + home}, Cache: address, PrivateDir: home,
			Warn: func(err error) { warnings = append(warnings, err.Error()) },
		})
		if err == nil {
			err = os.WriteFile(recording.log, logtest.Bytes(logtest.Compact, pipeline()...), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		explanation, _ := recording.Finish(context.Background(), &bep.Build{}, t.TempDir())
		if recording.Flags[0] != "--remote_cache=" || !strings.Contains(explanation.Line(), "cache-error "+want) ||
			len(warnings) != 1 || strings.Contains(warnings[0], "hunter2") {
			t.Errorf("%s: got %q, %q and %q", address, recording.Flags, explanation.Line(), warnings)
		}

		// The next command fails in analysis, and so logs nothing.
		if err := os.Truncate(recording.log, 0); err != nil {
			t.Fatal(err)
		}
		recording.Finish(context.Background(), &bep.Build{}, t.TempDir())
		if last, err := ReadExplanation(recording.lastBuild); err != nil || len(last.Warnings) != 1 {
			t.Errorf("want a warning that the explanation is stale, got %+v, %v", last, err)
		}
	}
}

func TestTrimKeepsWhatWasUsedLast(t *testing.T) {
	cache, now := diskCache{dir: filepath.Join(t.TempDir(), "cache"), limit: 25}, time.Now()
	entries := []struct {
		name          string
		read, written time.Duration
		kept          bool
	}{
		{"cas/old", 9 * time.Hour, 9 * time.Hour, false},
		{"ac/read", time.Hour, 10 * time.Hour, true},
		{"cas/new", 2 * time.Hour, 2 * time.Hour, true},
		{"tmp/being-written", 0, 0, true},
	}
	for _, entry := range entries {
		path := filepath.Join(cache.dir, entry.name)
		for _, err := range []error{
			os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, make([]byte, 10), 0o666),
			os.Chtimes(path, now.Add(-entry.read), now.Add(-entry.written)),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := cache.trim(); err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(cache.dir, entry.name)); entry.kept != (err == nil) {
			t.Errorf("%s: %v", entry.name, err)
		}
	}
}
