package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
)

func TestChooseHelper(t *testing.T) {
	helpers := []string{"a.b.test=old", "a.b.test=exact", "*.b.test=narrow", "*.test=wide", "any"}
	for host, want := range map[string]string{"A.b.test": "exact", "x.y.b.test": "narrow", "b.test": "narrow", "ab.test": "wide", "other": "any"} {
		if got := chooseHelper(helpers, host); got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
	if got := chooseHelper(helpers[:4], "other"); got != "" {
		t.Errorf("a host with no helper got %q", got)
	}
}

const sampleNetrc = `# machine a login commented
machine a login old password old
macdef init
  machine b login macro password macro

machine a
  login ci account x password #1
default login guest password none
machine b login late password late
`

func TestLookUpNetrc(t *testing.T) {
	for host, want := range map[string]string{"a": "ci:#1", "b": "guest:none"} {
		if login, password, _ := lookUpNetrc(sampleNetrc, host); login+":"+password != want {
			t.Errorf("%s: got %s:%s, want %s", host, login, password, want)
		}
	}
}

func FuzzNetrc(f *testing.F) {
	f.Add(sampleNetrc)
	f.Add("machine a login")
	f.Fuzz(func(t *testing.T, text string) {
		login, password, ok := lookUpNetrc(text, "a")
		if !strings.Contains(text, login) || !strings.Contains(text, password) || !ok && login+password != "" {
			t.Errorf("got %q, %q, %v", login, password, ok)
		}
	})
}

func TestPrecedenceOfCredentials(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		".netrc": "default login from password netrc",
		"helper": "#!/bin/sh\necho '{\"headers\": {\"Authorization\": [\"from helper\"]}}'",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	var flags []string
	for _, step := range [][2]string{
		{"--remote_cache=http://127.0.0.1", basicAuthorization("from", "netrc")},
		{"--credential_helper=helper", "from helper"},
		{"--remote_cache=http://from:u%40l@127.0.0.1", basicAuthorization("from", "u@l")},
		{"--remote_header=authorization=from flag", "from flag"},
	} {
		flags = append(flags, step[0])
		endpoints, err := FromOptions(bazelrc.ParseFlags(flags), dir, environ.Env{"HOME=" + dir, "PATH=" + dir})
		if err != nil {
			t.Fatal(err)
		}
		headers, _, err := endpoints[0].requestHeaders(t.Context())
		if got := strings.Join(headers["Authorization"], ","); got != step[1] {
			t.Errorf("%v: got %q (%v), want %q", flags, got, err, step[1])
		}
	}
}
