package junit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// The input is cleaned in chunks of 64 KiB, so this moves each kind of marker across a chunk's end.
func TestMarkersSurviveTheEndOfAChunk(t *testing.T) {
	for _, c := range []struct{ open, marker, close, want string }{
		{"", "&amp;&#x1B;é😀\r\n\x1b[0m", "", "&\uFFFDé😀\n"},
		{"<![CDATA[", "&#27;]]]]><![CDATA[>", "]]>", "&#27;]]>"},
		{"<![CDATA[", "]]>&lt;", "", "<"},
	} {
		for padding := 64<<10 - 40; padding < 64<<10+2; padding++ {
			fill := strings.Repeat("x", padding)
			suites, err := junit.Parse([]byte(suiteOf(`<testcase name="a"><system-out>` + c.open + fill + c.marker + c.close + `</system-out></testcase>`)))
			if err != nil || strings.TrimPrefix(suites[0].Cases[0].Stdout, fill) != c.want {
				t.Fatalf("%q after %d bytes: %v, %.100q", c.marker, padding, err, strings.ReplaceAll(fmt.Sprint(suites), "x", ""))
			}
		}
	}
}

func attached(t *testing.T, attempt result.Attempt, xml string) result.Attempt {
	t.Helper()
	if err := junit.Attach(&attempt, save(t, xml)); err != nil {
		t.Fatal(err)
	}
	return attempt
}

func TestLargeFileKeepsEveryCaseInOrder(t *testing.T) {
	const count = 30000
	var cases strings.Builder
	var want []string
	for i := range count {
		fmt.Fprintf(&cases, `<testcase name="case%d" file="f.cc" time="0.001"/>`, i)
		want = append(want, fmt.Sprint("//t: s > case", i))
	}
	first := attached(t, on(1, result.Failed, ""), suiteOf(cases.String()+`<testcase name="last"><failure/></testcase>`))
	second := attached(t, on(2, result.Passed, ""), suiteOf(cases.String()+`<testcase name="last"/>`))
	test := testOf(result.Flaky, first, second)
	for range 2 { // making one document must not change the attempts
		document := junit.ForShard(test, "node")
		if diff := cmp.Diff(append(want, "//t: s > last flakyFailure(failed)"), outline(slices.Collect(document.All()))); diff != "" {
			t.Fatalf("%.1000s", diff)
		}
		xml := written(t, document)
		if !strings.Contains(xml, `<testsuites tests="30001" failures="0" errors="0" time="30.000">`) ||
			strings.Count(xml, `value="f.cc"`) != count || strings.Count(xml, second.Output) != 1 ||
			strings.Count(xml, `hostname="node"`) != strings.Count(xml, "<testsuite ") {
			t.Fatalf("%.1000s", xml)
		}
	}
}

func TestOneHugeCaseIsCutAndStillFails(t *testing.T) {
	for want, inside := range map[string]string{
		"more failures of this case are cut": strings.Repeat(`<failure message="differs"/>`, 50000),
		"the rest is cut":                    `<failure message="` + strings.Repeat("x&amp;", 1<<19) + `"/>`,
		"bytes cut here":                     `<failure>` + strings.Repeat("x", 3<<20) + `</failure>`,
	} {
		suites, err := junit.Parse([]byte(suiteOf(`<testcase name="a">` + inside + `</testcase><testcase name="b"/>`)))
		if err != nil || len(outline(suites)) != 2 || !slices.ContainsFunc(suites, junit.Suite.Failed) || !strings.Contains(fmt.Sprint(suites), want) {
			t.Errorf("%s: %v, %.200v", want, err, outline(suites))
		}
	}
}
