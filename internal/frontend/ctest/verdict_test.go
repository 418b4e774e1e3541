package ctest

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPatternsMeanWhatTheyDoInCMake(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"a.b", "a\nb", true},
		{"^b", "a\nb", false},
		{"a$", "a\n", false},
		{"a{2}", "aa", false},
		{"a{2}", "a{2}", true},
		{`\d`, "7", false},
		{`\d`, "d", true},
		{`\[ OK \]`, "[ OK ]", true},
		{`[\n]`, `\`, true},
		{`[\n]`, "\n", false},
		{"[]a]", "]", true},
		{"[^]a]", "]", false},
		{"[[:digit:]]", "7", false},
		{"(a", "(a", false},
		{"[a", "[a", false},
	} {
		if _, got := firstMatch([]string{c.pattern}, []byte(c.text)); got != c.want {
			t.Errorf("%q on %q: got %t", c.pattern, c.text, got)
		}
	}
}

func TestRerunNamesTheFailuresAndDropsTheShard(t *testing.T) {
	args := []string{"--test-dir", "b", "-R", "old", "-j8", "--", "-R"}
	command := append([]string{"gpushard", "ctest", "--num-shards", "2", "--run-shard=1", "--gpus=0", "--"}, args...)
	want := []string{"gpushard", "ctest", "--gpus=0", "--", "--test-dir", "b", "-j8", "-R", `^(a\.b|c)$`, "--", "-R"}
	if diff := cmp.Diff(want, rerunCommand(command, parseCommandLine(args), []string{"a.b", "c"})); diff != "" {
		t.Error(diff)
	}
}
