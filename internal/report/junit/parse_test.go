package junit_test

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

const googletest = `<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="3" failures="1" disabled="1" errors="0" time="0.5" name="AllTests">
  <testsuite name="Dot" tests="3" failures="1" disabled="1" skipped="0" errors="0" time="0.5" seed="7">
    <testcase name="F32" file="dot.cc" line="12" status="run" result="completed" time="0.25" classname="Dot">
      <properties><property name="tile" value="64"/></properties>
    </testcase>
    <testcase name="F16" status="run" result="completed" time="0." classname="Dot">
      <failure message="dot.cc:30&#x0A;NaN" type=""><![CDATA[got <NaN> &#27;]]></failure>
    </testcase>
    <testcase name="DISABLED_F8" status="notrun" result="suppressed" time="0" classname="Dot" />
  </testsuite>
</testsuites>`

// outline gives a line for each case: its suite, its name and its outcomes.
func outline(suites []junit.Suite) (lines []string) {
	for _, suite := range suites {
		for _, c := range suite.Cases {
			line := suite.Name + " > " + c.Name
			for _, outcome := range c.Outcomes {
				line += fmt.Sprintf(" %s(%s)", outcome.Kind, outcome.Type)
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func utf16LE(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

func suiteOf(cases string) string { return `<testsuite name="s">` + cases + `</testsuite>` }

var parseCases = []struct {
	name, xml string
	want      []string
	damaged   bool
}{
	{"googletest", googletest, []string{"Dot > F32", "Dot > F16 failure()", "Dot > DISABLED_F8 skipped()"}, false},
	{"bare root and BOM", "\uFEFF<?xml version='1.1'?>\r\n" + suiteOf(`<testcase name="a"/>`), []string{"s > a"}, false},
	{"nested", suiteOf(`<testcase name="a"/><testsuite name="t"><testcase name="b"><error/></testcase></testsuite>`), []string{"s > a", "s/t > b error()"}, false},
	{"UTF-16", utf16LE("\uFEFF<?xml version='1.0' encoding='UTF-16'?>" + suiteOf(`<testcase name="é😀"/>`)), []string{"s > é😀"}, false},
	{"Latin-1", `<?xml version="1.0" encoding="ISO-8859-1" standalone="no"?>` + suiteOf("<testcase name='\xe9'/>"), []string{"s > é"}, false},
	{"cp1252", `<?xml version="1.0" encoding="cp1252"?>` + suiteOf("<testcase name='\x80'/>"), []string{"s > €"}, false},
	{"control bytes", suiteOf("<testcase name='a\x00\xff&#x1B;&#0;\x1b[0m&#65;'/>"), []string{"s > a\uFFFD\uFFFD\uFFFD\uFFFDA"}, false},
	{"failed set-up", suiteOf(`<error message="no device"/>`), []string{"s > (suite) error()"}, false},
	{"no name", suiteOf(`<testcase><failure/></testcase>`), []string{"s > (unnamed) failure()"}, false},
	{"status only", suiteOf(`<testcase name="a" status="fail"/>`), []string{"s > a failure()"}, false},
	{"framework's retries", suiteOf(`<testcase name="a"><flakyError type="x"/></testcase>`), []string{"s > a flakyFailure(x)"}, false},
	{"unknown status", suiteOf(`<testcase name="a" status="exploded"/><testcase name="b" status="PASSED"/>`), []string{"s > a error(unknown_status)", "s > b"}, false},
	{"comments", suiteOf(`<!-- it's <testcase name="x"/> --><testcase name="a>"/>`), []string{"s > a>"}, false},
	{"no cases", `<testsuites/>`, nil, false},
	{"torn in a case", `<testsuite name="s"><testcase name="a"/><testcase name="b"><fail`, []string{"s > a"}, true},
	{"torn between cases", `<testsuites><testsuite name="s"><testcase name="a"/>`, []string{"s > a"}, true},
	{"lost end tag", `<testsuites><testsuite name="s"><testcase name="a"/></testsuites>`, []string{"s > a"}, true},
	{"bare ampersand", suiteOf(`<testcase name="a&b"/><testcase name="c"/>`), []string{"s > a&b", "s > c"}, true},
	{"not JUnit", `<html/>`, nil, true},
	{"not XML", `Segmentation fault`, nil, true},
	{"too deep", strings.Repeat("<testsuite>", 100) + strings.Repeat("</testsuite>", 100), nil, true},
	{"too deep in text", suiteOf(strings.Repeat("<a>", 100) + strings.Repeat("</a>", 100)), nil, true},
}

func TestParse(t *testing.T) {
	for _, c := range parseCases {
		t.Run(c.name, func(t *testing.T) {
			suites, err := junit.Parse([]byte(c.xml))
			if (err != nil) != c.damaged {
				t.Errorf("error %v, want damaged = %v", err, c.damaged)
			}
			if diff := cmp.Diff(c.want, outline(suites)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParseKeepsDetails(t *testing.T) {
	suites, _ := junit.Parse([]byte(googletest))
	want := []junit.Property{{"seed", "7"}, {"Dot.F32:file", "dot.cc"}, {"Dot.F32:line", "12"}, {"Dot.F32:tile", "64"}}
	if diff := cmp.Diff(want, suites[0].Properties); diff != "" {
		t.Error(diff)
	}
	failure := junit.Outcome{Kind: junit.Failure, Message: "dot.cc:30\nNaN", Text: "got <NaN> &#27;"}
	if diff := cmp.Diff(failure, suites[0].Cases[1].Outcomes[0]); diff != "" {
		t.Error(diff)
	}
}

func TestTimes(t *testing.T) {
	for text, want := range map[string]string{
		"3": "3.000", "1,234.5": "1234.500", "0,5": "0.500", "2e-3": "0.002", "1.5s": "1.500",
		"NaN": "0.000", "-1": "0.000", "inf": "0.000", "": "0.000", "soon": "0.000",
	} {
		suites, _ := junit.Parse([]byte(suiteOf(`<testcase name="a" time="` + text + `"/>`)))
		if got := written(t, junit.Document{Suites: suites}); strings.Count(got, `time="`+want+`"`) != 3 {
			t.Errorf("time %q should be %s on the case, the suite and the root:\n%s", text, want, got)
		}
	}
}

// written returns the document's XML, having checked that it is well formed.
func written(t *testing.T, document junit.Document) string {
	t.Helper()
	var out bytes.Buffer
	if err := document.Write(&out); err != nil {
		t.Fatal(err)
	}
	text := out.String()
	for decoder := xml.NewDecoder(&out); ; {
		if _, err := decoder.Token(); errors.Is(err, io.EOF) {
			return text
		} else if err != nil {
			t.Fatalf("%v in:\n%s", err, text)
		}
	}
}

func FuzzAnyBytesGiveValidXML(f *testing.F) {
	for _, c := range parseCases {
		f.Add([]byte(c.xml), "]]> --> \x00\xed\xa0\x80\uFFFE\"")
	}
	f.Fuzz(func(t *testing.T, framework []byte, text string) {
		attempt := result.Attempt{Status: result.Failed, FrameworkXML: framework, Output: text, Message: text, Group: text}
		document := junit.FromTest(result.Test{Name: text, Status: result.Failed, Attempts: []result.Attempt{attempt, attempt}})
		suites, err := junit.Parse([]byte(written(t, document)))
		if err != nil || !slices.ContainsFunc(suites, junit.Suite.Failed) || len(outline(suites)) != len(outline(document.Suites)) {
			t.Fatalf("wrote %q, and read back %q, %v", outline(document.Suites), outline(suites), err)
		}
	})
}
