package report_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

// folder is a working directory on a host with two simulated GPUs.
type folder struct {
	*testing.T
	dir string
	env environ.Env
}

func newFolder(t *testing.T, files map[string]string) folder {
	t.Helper()
	f := folder{t, harness.Dir(t), harness.LitEnv(t).With("GPUSHARD_SIMULATE", "2xgfx942")}
	harness.WriteFiles(t, f.dir, files)
	return f
}

func (f folder) run(argv ...string) harness.Result {
	f.Helper()
	return harness.Run(f, f.dir, f.env, argv...)
}

func (f folder) holds(name string, texts ...string) string {
	f.Helper()
	content := harness.ReadFile(f, filepath.Join(f.dir, name))
	for _, text := range texts {
		if !strings.Contains(content, text) {
			f.Errorf("%s lacks %q:\n%.5000s", name, text, content)
		}
	}
	return content
}

const litConfig = `import lit.formats
config.name = "s"
config.suffixes = [".t"]
config.test_format = lit.formats.ShTest(execute_external=True)
config.environment["SUITE_TOKEN"] = "known-to-lit-" + "alone"
`

func TestXMLOverTheLimitIsNoPass(t *testing.T) {
	f := newFolder(t, nil)
	f.run("gpushard", "run", "--junit", "j.xml", "--report-dir", "r", "--", "truncate", "-s", "513M", "j.xml").
		Want(t, 125, "over the limit of 512 MiB", "j.xml.unread")
	f.holds("j.xml", "<error", "over the limit")
	f.holds("r/summary.json", `"failures": 1`)
	if info, err := os.Stat(filepath.Join(f.dir, "j.xml.unread")); err != nil || info.Size() != 513<<20 {
		t.Errorf("the original is lost: %v", err)
	}
}

func TestXMLThatCannotBeReadToItsEndIsNoPass(t *testing.T) {
	for _, xml := range []string{`<testsuite name="s"><testcase name="a"/><testca`, `<testsuites><testsuite name="s">`, `<html/>`, "Aborted"} {
		f := newFolder(t, map[string]string{"torn.xml": xml})
		f.run("gpushard", "run", "--junit", "j.xml", "--report-dir", "r", "--", "cp", "torn.xml", "j.xml").Want(t, 125, "cannot count as a pass")
		f.holds("r/summary.json", `"failures": 1`)
		f.holds("j.xml", `<error type="infrastructure"`)
		f.holds("j.xml.unread", xml)
	}
}

func TestMalformedXMLThatIsWholeIsSaidAloud(t *testing.T) {
	f := newFolder(t, map[string]string{"lax.xml": `<testsuite name="s"><testcase name="a&b"/></testsuite>`})
	f.run("gpushard", "run", "--junit", "j.xml", "--report-dir", "r", "--", "cp", "lax.xml", "j.xml").Want(t, 0, "JUnit XML is damaged")
	f.holds("r/summary.json", "failing_xml")
	f.holds("j.xml", `<error type="damaged_xml"`)
}

func TestLargeXMLTakesUnderTwiceItsSize(t *testing.T) {
	const part = 16 << 20
	var xml strings.Builder
	xml.WriteString(`<testsuite name="s">`)
	cases := 0
	for ; xml.Len() < part; cases++ {
		fmt.Fprintf(&xml, `<testcase name="Case%d" file="dot_test.cc" line="12" status="run" result="completed" time="0.001" classname="Dot"/>`, cases)
	}
	const failure = `<failure message="an element differs"><![CDATA[got NaN, want 1]]></failure>`
	xml.WriteString(`<testcase name="Loop" classname="Dot">` + strings.Repeat(failure, part/len(failure)))
	xml.WriteString(`<system-out>` + strings.Repeat("x", part) + `</system-out></testcase></testsuite>`)
	f := newFolder(t, map[string]string{"large.xml": xml.String()})
	f.run(harness.Tool(t, "time"), "-q", "-o", "peak", "-f", "%M", harness.Binary(t, "gpushard"), "run", "--gpus", "0",
		"--junit", "j.xml", "--report-dir", "r", "--", "sh", "-c", "cp large.xml j.xml; exit 1").Want(t, 1)
	if peak, _ := strconv.Atoi(strings.TrimSpace(f.holds("peak"))); peak == 0 || peak<<10 > 2*xml.Len() {
		t.Errorf("a file of %d MiB took %d MiB", xml.Len()>>20, peak>>10)
	}
	for _, name := range []string{"j.xml", "r/shard-0.xml"} {
		if got := strings.Count(f.holds(name, "got NaN"), "<testcase "); got != cases+1 {
			t.Errorf("%s has %d cases, want %d", name, got, cases+1)
		}
	}
}

func TestNoFrontEndStoresASecret(t *testing.T) {
	token := "ghp_" + strings.Repeat("a1", 18)
	f := newFolder(t, map[string]string{
		"leak": `#!/bin/sh
echo "<testsuite><testcase name='a'><failure message='$DB_PASSWORD'>$(cat token)</failure></testcase></testsuite>" >"${1:-/dev/null}"
echo "invalid device function for $DB_PASSWORD, $(cat "$(dirname "$0")/token") and ${SUITE_TOKEN:-}" >&2; exit 1`,
		"token": token, "s/lit.cfg": litConfig, "s/a.t": "RUN: %S/../leak\n",
	})
	f.env = f.env.With("DB_PASSWORD", "opensesame").With("GPUSHARD_LIT", harness.Lit(t, 19)).With("XDG_CACHE_HOME", filepath.Join(f.dir, "out", "cache"))
	f.run("gpushard", "run", "--junit", "out/j.xml", "--report-dir", "out/run", "--", "./leak", "out/j.xml", "opensesame").Want(t, 1, token)
	f.run("litshim", "s", "--gpu-report-dir", "out/lit").Want(t, 1)
	f.run("gpushard", "sweep", "--grid", "i=1", "--run", "./leak # {i}", "--out", "out/run.tsv", "--report-dir", "out/sweep").Want(t, 1)
	f.run("gpushard", "sweep", "--grid", "i=1", "--compile", "./leak # {i}", "--run", "true", "--out", "out/compile.tsv", "--report-dir", "out/compile").Want(t, 1)
	f.run("gpushard", "bench", "--report-dir", "out/bench", "--against", "./leak", "--", "./leak")
	for _, tool := range []string{"run", "lit", "sweep", "compile", "bench"} {
		f.holds("out/"+tool+"/summary.json", "REDACTED")
	}
	err := filepath.WalkDir(filepath.Join(f.dir, "out"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			for _, secret := range []string{token, "opensesame", "known-to-lit-alone"} {
				if strings.Contains(harness.ReadFile(t, path), secret) {
					t.Errorf("%s holds %s", path, secret)
				}
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestRefusedReportCommandLeavesAFailedReport(t *testing.T) {
	f := newFolder(t, nil)
	f.run("gpushard", "run", "--report-dir", "green", "--", "true").Want(t, 0)
	for _, input := range [][]string{{"--merge", "typo"}, {"typo.json"}} {
		f.run("gpushard", "report", "--report-dir", "r", "--merge", "green").Want(t, 0)
		f.run(append([]string{"gpushard", "report", "--report-dir", "r"}, input...)...).Want(t, 2, "typo")
		f.holds("r/summary.json", `"passed": 0`, `"failures": 1`, "typo")
	}
	for _, command := range [][]string{
		{"gpushard", "report", "--report-dir", "r", "--merge"},
		{"env", "GPUSHARD_RETRIES=typo", "gpushard", "report", "--report-dir", "r", "--merge", "green"},
	} {
		f.run("gpushard", "report", "--report-dir", "r", "--merge", "green").Want(t, 0)
		f.run(command...).Want(t, 2)
		f.holds("r/summary.json", `"passed": 0`, `"failures": 1`)
	}
	f.run("gpushard", "report", "--report-dir", "green", "--merge", "green").Want(t, 2, "both merged and overwritten")
	f.holds("green/summary.json", `"passed": 1`)
}

func TestSweepShardsMergeOnlyIfTheyRanOneCommand(t *testing.T) {
	f := newFolder(t, nil)
	for name, shard := range map[string][2]string{"a": {"1", "echo {i}"}, "b": {"2", "echo {i}"}, "other": {"2", "echo -O2 {i}"}} {
		f.run("gpushard", "sweep", "--grid", "i=1,2,3,4,5,6", "--num-shards", "2", "--run-shard", shard[0], "--run", shard[1],
			"--out", name+".tsv", "--report-dir", name).Want(t, 0)
	}
	if table := f.run("gpushard", "report", "--merge", "a", "b").Want(t, 0, "6 passed").Stdout; strings.Count(table, "gfx942  ") != 2 {
		t.Errorf("the host has 2 GPUs:\n%s", table)
	}
	f.run("gpushard", "report", "--merge", "a", "other").Want(t, 1, "did not run the same command", "-O2")
}
