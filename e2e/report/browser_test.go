// Package report_test checks report folders with what reads them: Chromium, xmllint and a merge.
package report_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"gpushard/e2e/harness"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

func startBrowser(t *testing.T) context.Context {
	t.Helper()
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(harness.Tool(t, "chromium")), chromedp.UserDataDir(harness.Dir(t)),
		chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for _, feature := range []string{"quic", "background-networking", "component-update", "sync", "dev-shm-usage"} {
		options = append(options, chromedp.Flag("disable-"+feature, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	// Uncaught errors, and anything that the page tried to load or run against its policy.
	watch := page.AddScriptToEvaluateOnNewDocumentParams{Source: `window.faults = [];
		addEventListener('error', (e) => faults.push(e.message));
		addEventListener('securitypolicyviolation', (e) => faults.push(e.violatedDirective));`}
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 1294)); err != nil {
		t.Fatal(err)
	}
	if _, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, watch); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// tab is a run's page, open in the browser.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(browser context.Context, t *testing.T, run result.Run) tab {
	t.Helper()
	dir := t.TempDir()
	if err := report.Write(dir, run); err != nil {
		t.Fatal(err)
	}
	// The page must need nothing beside it.
	alone := filepath.Join(t.TempDir(), "alone.html")
	if err := os.Rename(filepath.Join(dir, report.PageFile), alone); err != nil {
		t.Fatal(err)
	}
	p := tab{t, browser}
	p.do(chromedp.Navigate("file://" + alone))
	t.Cleanup(func() {
		if faults := evaluate[[]string](p, "window.faults ?? []"); len(faults) > 0 {
			t.Errorf("the page had faults: %q", faults)
		}
	})
	return p
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

func evaluate[T any](p tab, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// want checks the text that a reader sees in the element with that id.
func (p tab) want(id string, texts ...string) {
	p.t.Helper()
	shown := evaluate[string](p, `{ const e = document.getElementById('`+id+`'); e.checkVisibility() ? e.innerText : '' }`)
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			p.t.Errorf("#%s lacks %q in:\n%.2000s", id, text, shown)
		}
	}
}

func (p tab) search(text string) {
	p.t.Helper()
	evaluate[chromedp.Void](p, `byId('search').select()`)
	p.do(chromedp.SendKeys(chromedp.CSS("#search"), text))
}

// find returns the middle of the timeline's pixels of a tone, in the viewport, and their number.
func (p tab) find(tone string) (x, y float64, pixels int) {
	p.t.Helper()
	found := evaluate[[]float64](p, `{
		const canvas = byId('timeline'), box = canvas.getBoundingClientRect();
		const colour = parseInt(getComputedStyle(canvas).getPropertyValue('--`+tone+`').slice(1), 16);
		const data = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
		let x = 0, y = 0, n = 0;
		for (let i = 0; i < data.length / 4; i++) {
			if (i % canvas.width >= timeline.left && (data[4*i] << 16 | data[4*i+1] << 8 | data[4*i+2]) === colour) { x += i % canvas.width; y += Math.floor(i / canvas.width); n++; }
		}
		[box.x + x / (n || 1), box.y + y / (n || 1), n]
	}`)
	return found[0], found[1], int(found[2])
}

// shoot saves a picture of the page, if the tests were asked for pictures.
func (p tab) shoot(name string) {
	p.t.Helper()
	if *pictures == "" {
		return
	}
	picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(*pictures, name+".png"), picture, 0o666)
	}
	if err != nil {
		p.t.Fatal(err)
	}
}
