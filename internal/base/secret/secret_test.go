package secret

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestIsName(t *testing.T) {
	for _, name := range strings.Fields("GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD x-buildbuddy-api-key Authorization apiKey MYSQL_PWD DB_PASS") {
		if !IsName(name) {
			t.Errorf("%s is taken as harmless", name)
		}
	}
	for _, name := range strings.Fields("PATH PWD XLA_FLAGS GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM KEYBOARD --pass-pipeline --xla_disable_hlo_passes --xla_dump_hlo_pass_re -DPASS_NAME") {
		if IsName(name) {
			t.Errorf("%s is taken as secret", name)
		}
	}
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"GET https://ci:hunter2@cache/x failed":           "GET https://REDACTED@cache/x failed",
		"https://hunter2@cache":                           "https://REDACTED@cache",
		"https://ci:hun/t@er2@cache":                      "https://REDACTED@cache",
		"https://cache/x?sig=hunter2&v=hunter2":           "https://cache/x?sig=REDACTED&v=REDACTED",
		"build --remote_header=x-any=hunter2 //...":       "build --remote_header=x-any=REDACTED //...",
		"--bes_header 'Authorization=Basic hunter2' -k":   "--bes_header 'Authorization=REDACTED' -k",
		"curl -H 'Authorization: Bearer hunter2'":         "curl -H 'Authorization: Bearer REDACTED'",
		`--test_env=API_TOKEN="hunter 2" X=1`:             "--test_env=API_TOKEN=REDACTED X=1",
		"got ghp_" + strings.Repeat("a", 36):              "got REDACTED",
		"-----BEGIN RSA PRIVATE" + " KEY-----\nhunter2\n": "REDACTED",
	} {
		if got := Text(text); got != want || !IsValue(text) || IsValue(want) {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{
		"/usr/bin:/bin", "grpcs://cache:443", "https://host/@scope/package", "--tls_client_key=ci.key", "-DN=1",
		"--xla_disable_hlo_passes=a,b", "rocmlir-opt --pass-pipeline=builtin.module(cse)", strings.Repeat("ab12", 16),
		"bazel-out/k8-opt/bin/task-scheduler-with-a-very-long-name",
	} {
		if IsValue(text) {
			t.Errorf("%q became %q", text, Text(text))
		}
	}
}

func TestArgs(t *testing.T) {
	got := Args([]string{
		"--remote_header", "x-any=two words", "--remote_cache_header=hunter2==", "--remote_cache=ci:hunter2@cache:443",
		"--test_env", "MY_SECRET=two words", "--action_env=CC=clang", "--password", "hunter2", "API_KEY=a b", "//a:b",
		"--credential_helper=cache=helper",
	})
	want := []string{
		"--remote_header", "x-any=REDACTED", "--remote_cache_header=REDACTED", "--remote_cache=REDACTED@cache:443",
		"--test_env", "MY_SECRET=REDACTED", "--action_env=CC=clang", "--password", "REDACTED", "API_KEY=REDACTED", "//a:b",
		"--credential_helper=cache=helper",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzHiding(f *testing.F) {
	for _, seed := range []string{"", "a=b", "https://a:b@c?d=e", "--remote_header=", "TOKEN='", "@://@"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "hunter2") {
			t.Skip()
		}
		for _, shown := range []string{
			URL("https://ci:hunter2@" + text), Flag("--remote_header=x=hunter2" + text), Text("TOKEN=hunter2 " + text), Flag(text),
		} {
			if strings.Contains(shown, "hunter2") {
				t.Errorf("%q shows the secret", shown)
			}
		}
	})
}
