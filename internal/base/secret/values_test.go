package secret_test

import (
	"strings"
	"testing"

	"gpushard/internal/base/secret"
)

var printed = map[string]string{
	"login with opensesame failed":                                                "login with REDACTED failed",
	"a 0123456789abcde [cut] 56789abcdefghij z":                                   "a REDACTED [cut] REDACTED z",
	"xopensesame-and-morex":                                                       "xREDACTEDx",
	"> first line\r\n> second line\r\n":                                           "> REDACTED\r\n> REDACTED\r\n",
	"from a flag: hunter22":                                                       "from a flag: REDACTED",
	"got ghp_" + strings.Repeat("a", 36) + ".":                                    "got REDACTED.",
	"SET_BY_SCRIPT_TOKEN=abc\nPATH=/bin":                                          "SET_BY_SCRIPT_TOKEN=REDACTED\nPATH=/bin",
	"db_password=abc api-key='a b' n=1":                                           "db_password=REDACTED api-key=REDACTED n=1",
	"GET https://me:pw@example.test/a":                                            "GET https://REDACTED@example.test/a",
	"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n":              "REDACTED\n",
	"\x1b[31mghp_" + strings.Repeat("a", 36) + "\x1b[0m":                          "REDACTED",
	"open\x1b[01;31m\x1b[Ksesame\x1b[m \x1b[1mMY_TOKEN\x1b[0m=abc":                "REDACTED MY_TOKEN=REDACTED",
	"\x1b[31mno secret\x1b[0m":                                                    "\x1b[31mno secret\x1b[0m",
	`'a\nghp_` + strings.Repeat("a", 36) + "' x%3DAKIA" + strings.Repeat("A", 16): `'a\nREDACTED' x%3DREDACTED`,
	"#x1B[1mhf_" + strings.Repeat("a", 34):                                        "#x1B[1mREDACTED",
	"highs_solver_options_are_not_a_token":                                        "highs_solver_options_are_not_a_token",
	`"a\\b\"c\u00f6/" 'a\\b"cö/' a%5Cb%22c%C3%B6%2F`:                              `"REDACTED" 'REDACTED' REDACTED`,
	"{'Authorization': 'Basic dXNlcjpwdw=='}":                                     "{'Authorization': 'Basic REDACTED'}",
	"got\x1b[1mghp_" + strings.Repeat("a", 36):                                    "got\x1b[1mREDACTED",
	"tried first-key, then other-key, for 131072 tokens":                          "tried REDACTED, then REDACTED, for 131072 tokens",
	"> bob,pw123\n": "> REDACTED\n",
	"key=3 token=%0 signature=(f32) false /proc/self": "key=3 token=%0 signature=(f32) false /proc/self",
}

func sampleValues() secret.Values {
	return secret.ValuesIn([]string{
		"DB_PASSWORD=opensesame", "LONGER_TOKEN=opensesame-and-more", "SIGNING_KEY=first line\nsecond line",
		"API_KEYS=first-key,other-key", "MAX_TOKENS=131072", "DB_CREDENTIALS=ann,pw987\nbob,pw123",
		"CUT_TOKEN=0123456789abcdefghij", "USE_AUTH=false", "SSH_AUTH_SOCK=/proc/self", "NAME=failed", `SSHPASS=a\b"cö/`,
	}, []string{"bazel", "--test_env=CI_TOKEN=hunter22"})
}

func TestHideKeepsWhatHelpsToFindABug(t *testing.T) {
	for output, want := range printed {
		if got := sampleValues().Hide(output); got != want {
			t.Errorf("Hide(%q) = %q, want %q", output, got, want)
		}
	}
}

func TestWriterHidesASecretSplitBetweenWrites(t *testing.T) {
	for output, want := range printed {
		var got strings.Builder
		w := sampleValues().Writer(&got)
		for _, b := range []byte(output) {
			if _, err := w.Write([]byte{b}); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Close(); err != nil || got.String() != want {
			t.Errorf("%q became %q, %v; want %q", output, got.String(), err, want)
		}
	}
}

func TestArgsHidesValuesAndKeepsNodeIDs(t *testing.T) {
	got := sampleValues().Args([]string{"-popensesame", "--token", "a::b", "a.py::test[key=1]", "a.py::test[opensesame]"})
	if want := "-pREDACTED --token REDACTED a.py::test[key=1] a.py::test[REDACTED]"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
