package cacheprobe

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
)

// startTokenServer plays Google's token endpoint and a machine's metadata server.
func startTokenServer(t *testing.T) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isMetadata := strings.HasSuffix(r.URL.Path, "/service-accounts/default/token") && r.Header.Get("Metadata-Flavor") == "Google"
		w.Header().Set("Content-Type", "application/json")
		if isMetadata || r.FormValue("assertion") != "" || r.FormValue("refresh_token") == "valid" {
			fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, password)
			return
		}
		http.Error(w, `{"error": "invalid_grant", "error_description": "`+password+`"}`, http.StatusBadRequest)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestGoogleCredentials(t *testing.T) {
	t.Parallel()
	tokens := startTokenServer(t)
	private, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	keyFile := func(fields map[string]string) string {
		fields["token_uri"] = tokens.URL
		data, _ := json.Marshal(fields)
		return string(data)
	}
	account := keyFile(map[string]string{
		"type": "service_account", "client_email": "ci@example.com",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})),
	})
	user := func(token string) string {
		return keyFile(map[string]string{"type": "authorized_user", "client_id": "id", "client_secret": password, "refresh_token": token})
	}
	grpc := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{Headers: map[string]string{"authorization": "Bearer " + password}}).URL
	http := cacheserver.StartNginx(t, cacheserver.NginxOptions{
		Directives: `if ($http_authorization != "Bearer ` + password + `") { return 401; }`,
	}).URL
	const useDefault, login, sent = "--google_default_credentials", ".config/gcloud/application_default_credentials.json", "sent a token from Google"
	for _, test := range []struct {
		name, cache, flag, file, content, variable string
		code                                       int
		want                                       string
	}{
		{"key file", grpc, "--google_credentials=key.json", "key.json", account, "", 0, sent},
		{"key file over http", http, "--google_credentials=key.json", "key.json", account, "", 0, sent},
		{"variable", grpc, useDefault, "key.json", account, "GOOGLE_APPLICATION_CREDENTIALS=key.json", 0, sent},
		{"gcloud's login", http, useDefault, login, user("valid"), "", 0, sent},
		{"metadata server", grpc, useDefault, "none", "", "NO_GCE_CHECK=", 0, sent},
		{"not asked for", grpc, "--keep_going", login, user("valid"), "", 1, "sent no credentials"},
		{"none", grpc, useDefault, "none", "", "", 1, "gcloud auth application-default login"},
		{"revoked", grpc, useDefault, login, user("revoked"), "", 1, "authentication failed"},
		{"not a key", grpc, "--google_credentials=key.json", "key.json", password, "", 1, "not a JSON key file"},
		{"key in the variable", grpc, useDefault, "none", "", "GOOGLE_APPLICATION_CREDENTIALS=" + user("valid"), 1, "cannot open"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := harness.Dir(t)
			harness.WriteFiles(t, dir, map[string]string{
				"MODULE.bazel": "", ".bazelrc": "build --remote_cache=" + test.cache + " " + test.flag, test.file: test.content,
			})
			env := harness.Env(t).Without("NETRC", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG").
				With("HOME", dir).With("GCE_METADATA_HOST", tokens.Listener.Addr().String())
			if name, value, ok := strings.Cut(test.variable, "="); ok {
				env = env.With(name, value)
			}
			got := harness.Run(t, dir, env, "gpushard", "cache", "probe", "--upload-mib=1").Want(t, test.code, test.want)
			if strings.Contains(got.Stdout+got.Stderr, password) {
				t.Errorf("a secret was printed:\n%s%s", got.Stdout, got.Stderr)
			}
		})
	}
}

func TestHelperIsAskedAgainOnlyWhenItsHeadersLapse(t *testing.T) {
	t.Parallel()
	// The helper's nth answer is the token n.
	const helper = `#!/bin/sh
echo >>calls
echo '{"headers": {"Authorization": ["'$(wc -l <calls)'"]}, "expires": "'$(cat expires)'"}'
`
	for _, test := range []struct {
		name, expires string
		// oldest is the least token that the server takes, at first and later.
		oldest             [2]int64
		saved              bool
		minCalls, maxCalls int
	}{
		{"valid for long", "2999-01-01T00:00:00Z", [2]int64{1, 1}, true, 1, 1},
		{"expired", "2001-01-01T00:00:00+02:00", [2]int64{1, 1}, true, 2, 100},
		{"revoked early", "2999-01-01T00:00:00Z", [2]int64{1, 2}, true, 2, 2},
		{"never accepted", "2999-01-01T00:00:00Z", [2]int64{9, 9}, false, 1, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := harness.Dir(t)
			harness.WriteFiles(t, dir, map[string]string{"helper": helper, "expires": test.expires})
			var oldest atomic.Int64
			cache := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{Authorize: func(header string) bool {
				var token int64
				_, _ = fmt.Sscan(header, &token)
				return token >= oldest.Load()
			}})
			endpoints, err := store.FromOptions(bazelrc.ParseFlags([]string{"--remote_cache=" + cache.URL, "--credential_helper=%workspace%/helper"}), dir, harness.Env(t))
			if err != nil {
				t.Fatal(err)
			}
			client := records.Open(endpoints[0], func(err error) { t.Log(err) })
			defer client.Close()
			oldest.Store(test.oldest[0])
			client.Load(t.Context(), mainBranch, "timings")
			oldest.Store(test.oldest[1])
			saved := client.Save(t.Context(), mainBranch, "timings", []byte("x"))
			if calls := len(harness.ReadFile(t, filepath.Join(dir, "calls"))); saved != test.saved || calls < test.minCalls || calls > test.maxCalls {
				t.Errorf("saved %t after %d calls of the helper", saved, calls)
			}
		})
	}
}
