package junit_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

var (
	green = suiteOf(`<testcase name="a"/><testcase name="b"/>`)
	red   = suiteOf(`<testcase name="a"/><testcase name="b"><failure>off by one</failure></testcase>`)
	torn  = `<testsuite name="s"><testcase name="a"/><testca`
)

// on makes an attempt whose output names its GPU.
func on(gpu int, status result.Status, xml string) result.Attempt {
	start := time.Date(2027, 1, 1, 0, 0, gpu, 0, time.UTC)
	return result.Attempt{
		Status: status, GPUs: []result.GPU{{Index: gpu, ID: "id", Arch: "gfx942"}}, FrameworkXML: []byte(xml),
		Queued: start.Add(-time.Second), Start: start, End: start.Add(2 * time.Second), Output: outputOf(gpu),
	}
}

func outputOf(gpu int) string { return "printed on " + result.GPU{Index: gpu}.Label() }

func inGroup(group string, attempt result.Attempt) result.Attempt {
	attempt.Group, attempt.Workarounds = group, []string{"fix-" + group}
	return attempt
}

func testOf(status result.Status, attempts ...result.Attempt) result.Test {
	return result.Test{Name: "//t", Status: status, Attempts: attempts}
}

func TestFromTest(t *testing.T) {
	only := func(status result.Status, xml string) result.Test { return testOf(status, on(1, status, xml)) }
	for name, c := range map[string]struct {
		test result.Test
		want []string
	}{
		"pass, no XML":           {only(result.Passed, ""), []string{"//t > //t"}},
		"pass, no cases":         {only(result.Passed, "<testsuites/>"), []string{"//t > //t"}},
		"pass":                   {only(result.Passed, green), []string{"s > a", "s > b"}},
		"pass, torn":             {only(result.Passed, torn), []string{"s > a", "//t > //t error(damaged_xml)"}},
		"failure in a case":      {only(result.Failed, red), []string{"s > a", "s > b failure()"}},
		"failure in no case":     {only(result.Failed, green), []string{"s > a", "s > b", "//t > //t failure(failed)"}},
		"crash after passes":     {only(result.Crashed, green), []string{"s > a", "s > b", "//t > //t failure(crashed)"}},
		"crash after a failure":  {only(result.Crashed, red), []string{"s > a", "s > b failure()", "//t > //t failure(crashed)"}},
		"timeout, torn":          {only(result.TimedOut, torn), []string{"s > a", "//t > //t failure(timed_out)"}},
		"infrastructure":         {only(result.Infrastructure, ""), []string{"//t > //t error(infrastructure)"}},
		"skipped":                {only(result.Skipped, ""), []string{"//t > //t skipped(skipped)"}},
		"stopped":                {only(result.NotRun, green), []string{"s > a", "s > b", "//t > //t skipped(not_run)"}},
		"never started":          {testOf(result.NotRun), []string{"//t > //t skipped(not_run)"}},
		"failed with no attempt": {testOf(result.Failed), []string{"//t > //t failure(failed)"}},
		"flaky case": {
			testOf(result.Flaky, on(1, result.Failed, red), on(2, result.Passed, green)),
			[]string{"s > a", "s > b flakyFailure(failed)"},
		},
		"flaky crash": {
			testOf(result.Flaky, on(1, result.Crashed, ""), on(2, result.TimedOut, torn), on(3, result.Passed, green)),
			[]string{"s > a", "s > b", "//t > //t flakyFailure(crashed) flakyFailure(timed_out)"},
		},
		"lasting failure": {
			testOf(result.Failed, on(1, result.Failed, red), on(2, result.Failed, red)),
			[]string{"s > a", "s > b failure() rerunFailure(failed)"},
		},
		"crash, then failure": {
			testOf(result.Failed, on(1, result.Crashed, ""), on(2, result.Failed, red)),
			[]string{"s > a", "s > b failure()", "//t > //t failure(failed) rerunFailure(crashed)"},
		},
		"groups": {
			testOf(result.Crashed, inGroup("x", on(1, result.Crashed, "")), inGroup("y", on(2, result.Passed, green))),
			[]string{"//t [x] > //t [x] failure(crashed)", "s [y] > a", "s [y] > b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			document := junit.FromTest(c.test)
			if diff := cmp.Diff(c.want, outline(document.Suites)); diff != "" {
				t.Error(diff)
			}
			xml := written(t, document)
			for _, attempt := range c.test.Attempts {
				if n := strings.Count(xml, attempt.Output); n != 1 {
					t.Errorf("%q is there %d times, want once:\n%s", attempt.Output, n, xml)
				}
				if gpu := attempt.GPUs[0].Label(); !strings.Contains(xml, "on GPU "+gpu) && !strings.Contains(xml, `"gpushard.gpus" value="`+gpu) {
					t.Errorf("GPU %s is not named:\n%s", gpu, xml)
				}
			}
			// Whether a front end has the attempts or only the file, the shard gets the same.
			want := junit.ForShard(c.test, "")
			record, _ := junit.ReadRecord(save(t, xml))
			if diff := cmp.Diff(written(t, want), written(t, junit.ForShard(record, ""))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func save(t *testing.T, xml string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.xml")
	if err := os.WriteFile(path, []byte(xml), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestProperties(t *testing.T) {
	attempt := inGroup("x", on(1, result.Passed, suiteOf(
		`<properties><property name="gpushard.gpus" value="9"/><property name="seed" value="7"/></properties><testcase name="a"/>`)))
	attempt.GPUs = append(attempt.GPUs, result.GPU{Index: 4, ID: "other"})
	test := testOf(result.Passed, attempt)
	test.Simulated = "8xgfx942"
	want := []junit.Property{
		{"gpushard.test", "//t"},
		{"gpushard.status", "passed"},
		{"gpushard.gpus", "1,4"},
		{"gpushard.gpu_ids", "id,other"},
		{"gpushard.gpu_arch", "gfx942"},
		{"gpushard.wait_seconds", "1.000"},
		{"gpushard.simulated", "8xgfx942"},
		{"gpushard.group", "x"},
		{"gpushard.workaround", "fix-x"},
		{"seed", "7"},
	}
	if diff := cmp.Diff(want, junit.FromTest(test).Suites[0].Properties); diff != "" {
		t.Error(diff)
	}
}

func TestReadRecord(t *testing.T) {
	test := testOf(result.Flaky, on(1, result.Failed, red), on(2, result.Passed, green))
	xml := written(t, junit.FromTest(test))
	path := save(t, xml)
	want := test.Brief()
	want.JUnitPath, want.Cases = path, &result.Cases{Total: 2}
	got, ok := junit.ReadRecord(path)
	if diff := cmp.Diff(want, got); !ok || diff != "" || got.Attempts[0].Output != outputOf(1) {
		t.Errorf("ok = %v, %s", ok, diff)
	}
	for _, other := range []string{"", green, xml[:100], strings.Replace(xml, "gpushard-record 1", "gpushard-record 2", 1)} {
		if _, ok := junit.ReadRecord(save(t, other)); ok {
			t.Errorf("found a record in %q", other)
		}
	}
}

func TestForShard(t *testing.T) {
	passed := written(t, junit.FromTest(testOf(result.Passed, on(2, result.Passed, green))))
	for name, c := range map[string]struct {
		file string
		test result.Test
		want []string
	}{
		"wrapper killed": {
			green, testOf(result.TimedOut, on(2, result.TimedOut, "")),
			[]string{"//t: s > a", "//t: s > b", "//t > //t failure(timed_out)"},
		},
		"failed after the wrapper ended": {
			passed, testOf(result.Failed, on(2, result.Passed, "")),
			[]string{"//t: s > a", "//t: s > b", "//t > //t failure(failed)"},
		},
		"retried by Bazel": {
			passed, testOf(result.Flaky, on(1, result.Failed, ""), on(2, result.Passed, "")),
			[]string{"//t: s > a", "//t: s > b", "//t > //t flakyFailure(failed)"},
		},
		"torn":  {torn, testOf(result.Passed), []string{"//t: s > a", "//t > //t error(damaged_xml)"}},
		"empty": {"", testOf(result.Passed), []string{"//t > //t"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.test.JUnitPath = save(t, c.file)
			if diff := cmp.Diff(c.want, outline(junit.ForShard(c.test, "").Suites)); diff != "" {
				t.Error(diff)
			}
		})
	}

	cached := testOf(result.Passed, on(2, result.Passed, ""))
	cached.Cached, cached.JUnitPath = true, save(t, passed)
	want := []junit.Property{{"gpushard.test", "//t"}, {"gpushard.status", "passed"}, {"gpushard.cached", "true"}}
	if diff := cmp.Diff(want, junit.ForShard(cached, "").Suites[0].Properties); diff != "" {
		t.Errorf("a cached test: %s", diff)
	}
}

func TestLongOutputIsCutInTheMiddle(t *testing.T) {
	attempt := on(1, result.Failed, "")
	attempt.Output = "first" + strings.Repeat("x", 3<<20) + "last"
	xml := written(t, junit.FromTest(testOf(result.Failed, attempt)))
	if len(xml) > 3<<19 || !strings.Contains(xml, "firstx") || !strings.Contains(xml, "bytes cut here") || !strings.Contains(xml, "xlast") {
		t.Errorf("got %d bytes, or lost an end or the note", len(xml))
	}
}
