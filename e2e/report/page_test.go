package report_test

import (
	"flag"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"gpushard/internal/result"
)

var pictures = flag.String("pictures", "", "a folder in which to save pictures of the pages")

func TestPage(t *testing.T) {
	browser := startBrowser(t)

	t.Run("shows the run", func(t *testing.T) {
		p := open(browser, t, sampleRun(200))
		p.shoot("report")
		p.want("verdict", "Failed")
		p.want("notices", "Simulated GPUs (8xgfx942)")
		p.want("gpus", "GPU 0", "GPU 7", "%)")
		p.want("advice", lateTest+" takes 1m10s but started")
		p.want("cache", "95% hit", "PATH", "--incompatible_strict_action_env")
		p.want("quarantine", "GPU 5", "passed elsewhere")
		p.want("workarounds", "scan-rewriter-crash", "applied to 1 test")
		p.do(chromedp.Click(chromedp.CSS("#failures details:not([open]) summary")), chromedp.WaitVisible(chromedp.CSS("#failures .recovered")))
		p.want("failures", failingTest, "[  FAILED  ] ReduceWindow.Padding", "failed on GPU 5", "Memory access fault", "Attempt 2: passed")
		for _, tone := range []string{"passed", "failed", "retried", "recovered", "wait"} {
			if _, _, pixels := p.find(tone); pixels == 0 {
				t.Errorf("the timeline has nothing drawn as %s", tone)
			}
		}
	})

	t.Run("says how to act on a failure", func(t *testing.T) {
		run := sampleRun(40)
		run.Invocation = result.Invocation{
			Command: []string{"gpushard", "bazel", "test", "<img src=x>"}, Configs: []string{"rocm", "asan"}, Commit: "0123abcd",
			Rerun: []string{"gpushard", "bazel", "test", failingTest},
		}
		for _, i := range []int{20, 21} {
			test := &run.Tests[i]
			test.Status, test.Attempts[0].Status, test.Log = result.Failed, result.Failed, "/logs/test.log"
			test.Attempts[0].FrameworkXML = []byte(`<testsuite name="Dot"><testcase name="F16"><failure message="off by two"/></testcase></testsuite>`)
		}
		run.Tests[0].Attempts[0].FrameworkXML = []byte(`<testsuite name="Ring"><testcase name="All"><skipped/></testcase></testsuite>`)
		run.Tests[0].Attempts[0].Shortfalls = []result.Shortfall{{Case: "Ring.All", Reason: "needs 16 devices"}}
		p := open(browser, t, run)
		p.want("facts", "gpushard bazel test '<img src=x>'", "rocm, asan", "0123abcd")
		p.want("rerun", "gpushard bazel test "+failingTest)
		p.want("failures", "Dot.F16: off by two", "/logs/test.log")
		p.want("totals", "of 3 cases skipped")
		p.want("notices", "every case skipped: "+run.Tests[0].Name)
		p.want("too-small", "Ring.All", "needs 16 devices")
		p.do(chromedp.Click(chromedp.CSS("#groups summary")), chromedp.WaitVisible(chromedp.CSS("#groups details details")))
		p.want("groups", "2 tests", "off by two", failingTest, run.Tests[21].Name)
		p.shoot("failure")
	})

	t.Run("click, zoom and search", func(t *testing.T) {
		p := open(browser, t, sampleRun(200))
		x, y, before := p.find("failed")
		p.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y))
		p.want("tip", failingTest, "ran 14.0s")
		p.do(chromedp.MouseClickXY(x, y))
		p.want("chosen", failingTest, "got NaN")
		p.do(chromedp.DragAndDropXY(x-100, y, x+100, y))
		p.shoot("zoomed")
		if _, _, after := p.find("failed"); after < 2*before {
			t.Errorf("zooming took the failed bar from %d pixels to %d", before, after)
		}
		p.do(chromedp.Click(chromedp.CSS("#unzoom")))
		p.want("zoom-hint", "Drag to zoom")

		p.search("GOT nan")
		p.want("matches", "1 of 200")
		p.want("tests", failingTest)
		if _, _, pixels := p.find("passed"); pixels > 0 {
			t.Errorf("%d pixels of tests that do not match are not dimmed", pixels)
		}
	})

	t.Run("users' text stays text", func(t *testing.T) {
		const text = `</script></pre></title><!--<img src=x onerror="faults.push('ran')">&amp;%s`
		run := sampleRun(40)
		gpu := result.GPU{Index: 9, Arch: text, Host: text}
		failed := &run.Tests[20]
		failed.Name, failed.Message = text, text
		attempt := &failed.Attempts[0]
		attempt.GPUs, attempt.Output, attempt.Message, attempt.Group = []result.GPU{gpu}, text+"\x00\xff", text, text
		run.Tool, run.Host, run.Simulated, run.Merge = text, text, text, &result.Merge{Reports: []string{text}, Problems: []string{text}}
		run.Workarounds[0].Reason, run.Cache.Causes[0].Subject = text, text
		run.Quarantined = []result.Quarantine{{GPU: gpu, Evidence: text}}
		p := open(browser, t, run)
		for _, id := range []string{"title", "subtitle", "notices", "gpus", "cache", "quarantine", "workarounds", "failures", "tests"} {
			p.want(id, text)
		}
		if n := evaluate[int](p, `document.querySelectorAll('img, script').length`); n != 2 {
			t.Errorf("the page has %d images and scripts, want its own 2 scripts", n)
		}
	})

	t.Run("50,000 tests", func(t *testing.T) {
		p := open(browser, t, sampleRun(50000))
		p.shoot("large")
		p.want("matches", "50,000 of 50,000")
		if nodes := evaluate[int](p, `document.querySelectorAll('*').length`); nodes > 2000 {
			t.Errorf("the page has %d elements: its size must not follow the number of tests", nodes)
		}
		x, y, pixels := p.find("failed")
		if pixels == 0 {
			t.Fatal("the one failure cannot be seen")
		}
		p.do(chromedp.MouseClickXY(x, y))
		p.want("chosen", failingTest)
		p.search("_49999_")
		p.want("tests", "_49999_test")
		p.want("matches", "1 of 50,000")
	})

	t.Run("a test with a whole GPU fills its lane", func(t *testing.T) {
		run := sampleRun(40)
		_, _, shared := open(browser, t, run).find("failed")
		run.Tests[20].Attempts[0].Share = 1
		if _, _, whole := open(browser, t, run).find("failed"); whole < shared*3/2 {
			t.Errorf("its bar has %d pixels, and %d with half a GPU", whole, shared)
		}
	})

	t.Run("a failure opens at its end, and says its message once", func(t *testing.T) {
		run := sampleRun(40)
		failed := &run.Tests[20]
		failed.Message, failed.Attempts[0].Message, failed.Attempts[0].Output = "bad ir", "bad ir", strings.Repeat("line\n", 500)
		p := open(browser, t, run)
		if n := strings.Count(evaluate[string](p, `byId('failures').innerText`), "bad ir"); n != 1 {
			t.Errorf("the message is shown %d times", n)
		}
		if below := evaluate[float64](p, `{
			const pre = document.querySelector('#failures pre'), text = new Range();
			text.selectNodeContents(pre);
			text.getBoundingClientRect().bottom - pre.getBoundingClientRect().bottom
		}`); below > 0 {
			t.Errorf("the output's end is %g pixels out of sight", below)
		}
	})

	t.Run("a pass with failing XML is pointed out", func(t *testing.T) {
		run := sampleRun(40)
		run.Tests[0].Attempts[0].FrameworkXML = []byte(`<testsuite><testcase name="a"><failure/></testcase></testsuite>`)
		open(browser, t, run).want("notices", "1 test exited 0 with failing", run.Tests[0].Name)
	})

	t.Run("search finds a merged report's host", func(t *testing.T) {
		run := sampleRun(40)
		run.Tests[0].Attempts[0].GPUs = []result.GPU{{Host: "node7"}}
		p := open(browser, t, run)
		p.search("node7")
		p.want("matches", "1 of 40")
	})

	t.Run("nothing ran", func(t *testing.T) {
		open(browser, t, result.Run{Tool: "lit"}).want("verdict", "No tests")
	})

	t.Run("cached tests have no bars", func(t *testing.T) {
		run := sampleRun(40)
		for i := range run.Tests {
			run.Tests[i].Cached = true
		}
		p := open(browser, t, run)
		p.want("totals", "40\ncached")
		if _, _, pixels := p.find("passed"); pixels > 0 {
			t.Errorf("the timeline has %d pixels of bars", pixels)
		}
	})

	t.Run("scripts blocked", func(t *testing.T) {
		if _, err := chromedp.Call(browser, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}); err != nil {
			t.Fatal(err)
		}
		open(browser, t, sampleRun(40)).want("plain", "Simulated GPUs", "failed: "+failingTest, "download this file")
	})
}
