package shell_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/frontend/sweep/shell"
)

var names = []string{"", "v", "block size"}

// run expands a command, with the same value for every name, and returns what bash prints for it.
func run(t *testing.T, command, value string) (string, error) {
	t.Helper()
	template, err := shell.Parse(command, names)
	if err != nil {
		return "", err
	}
	script, variables, err := template.Expand([]string{value, value, value}, []string{"PATH=" + os.Getenv("PATH"), "VAR=var"})
	if err != nil {
		return "", err
	}
	bash := exec.Command("bash", "-c", script)
	bash.Dir, bash.Env = t.TempDir(), variables
	out, err := bash.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	if made, _ := os.ReadDir(bash.Dir); len(made) > 0 {
		t.Errorf("%s evaluated %q and made %v", command, value, made)
	}
	return string(out), nil
}

func TestAValueIsOnePieceOfTextEverywhere(t *testing.T) {
	const awkward = "a  'b' \"c\" $(touch x) `touch y`; $VAR \\n * {v} >z\nEOF\n&é"
	for command, want := range map[string]string{
		`printf '<%s>' {} {v} {block size}`:                      "<@><@><@>",
		`printf '<%s>' "a {v} b" 'c {v} d' --x={v}.o`:            "<a @ b><c @ d><--x=@.o>",
		`printf '<%s>' $'\t{v}\t' $VAR{v} "${VAR}{v}"`:           "<\t@\t><var@><var@>",
		`printf '<%s>' "$(printf %s {v} '{v}')" | cat`:           "<@@>",
		"printf '<%s>' \"`printf %s {v}`\"":                      "<@>",
		`X={v}; printf '<%s>' "$X" ${NO:-{v}} "${NO:-{v}}" #{v}`: "<@><@><@>",
		`printf '<%s>' '{"a":{v}}' "it's {v}" '"{v}"'`:           `<{"a":@}><it's @><"@">`,
		"cat <<EOF\n'{v}'\nEOF":                                  "'@'\n",
		`sh -c 'printf "<%s>" {v} "{v}"'`:                        "<@><@>",
		`timeout 60 bash -eo pipefail -c "printf '<%s>' '{v}'"`:  "<@>",
		`sh -c 'printf "<%s>" "$1"' sh {v}`:                      "<@>",
	} {
		for _, value := range []string{awkward, ""} {
			if got, err := run(t, command, value); err != nil || got != strings.ReplaceAll(want, "@", value) {
				t.Errorf("%s printed %q, %v", command, got, err)
			}
		}
	}
}

func TestOtherBracesAreLeftAlone(t *testing.T) {
	for command, want := range map[string]string{
		`echo 1 2 | awk '{print $2} {print} END {n++; print n * {v}}'`: "2\n1 2\n7\n",
		`{ echo ${VAR} ${v:-unset} {a,b} {1..2}; }`:                    "var unset a b 1 2\n",
		`echo {{v}} {{}} {{other}} \{v} '{{1,2}}' a{3}`:                "{v} {} {other} {v} {{1,2}} a{3}\n",
		`echo $(( {v} * 2 )); [[ {v} -gt 3 ]] && eval echo {v}`:        "14\n7\n",
	} {
		if got, err := run(t, command, "7"); err != nil || got != want {
			t.Errorf("%s printed %q, %v; want %q", command, got, err, want)
		}
	}
}

func TestSplitsWordsOnRequest(t *testing.T) {
	got, err := run(t, `printf '<%s>' {...} end`, ` -a  "b c" d\ e '' $(touch x) *;`)
	if want := "<-a><b c><d e><><$(touch><x)><*;><end>"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestRefusals(t *testing.T) {
	for command, want := range map[string]string{
		`echo {w}`:                  "unknown placeholder {w}; the valid ones are {}, {v}, {block size}",
		`echo '{block sise}'`:       "unknown placeholder {block sise}",
		`echo "{v}`:                 "not a valid shell command",
		`echo "{v...}"`:             "must stand alone",
		`echo -{v...}`:              "must stand alone",
		`echo {v...}`:               "never closed",
		"cat <<'EOF'\n{v}\nEOF":     "expands nothing",
		`echo $(( {v} + 1 ))`:       "not a plain integer",
		`[[ "{v}" -eq 1 ]]`:         "not a plain integer",
		`echo ${VAR:{v}}`:           "not a plain integer",
		`eval echo {v}`:             "another shell",
		`env -i sh -c 'echo {v}'`:   "another shell",
		`bash -c "echo $VAR '{v}'"`: "another shell",
	} {
		if got, err := run(t, command, `a[$(touch x)]'`); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %q, %v; want an error with %q", command, got, err, want)
		}
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add(`a '{v}' "{}" {v...} | sh -c 'b {v}'`, `x "y z"`)
	f.Add("cat <<E\n$(( {v} )) ${GPUSHARD_HOLE_9}\nE", "1")
	f.Fuzz(func(t *testing.T, command, value string) {
		template, err := shell.Parse(command, names)
		if err != nil {
			return
		}
		script, _, err := template.Expand([]string{value, value, value}, nil)
		other, _, otherErr := template.Expand([]string{"1", "1", "1"}, nil)
		if err == nil && otherErr == nil && !strings.Contains(command, "...") {
			if diff := cmp.Diff(other, script); diff != "" {
				t.Errorf("the script depends on the value:\n%s", diff)
			}
		}
	})
}
