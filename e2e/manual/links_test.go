package manual_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/harness"
	"gpushard/e2e/manual"
)

func TestLinksResolve(t *testing.T) {
	for _, link := range manual.BrokenLinks(t, harness.Root(t)) {
		t.Error(link, "leads nowhere")
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	docs := filepath.Join(harness.Root(t), "docs")
	listed := manual.Read(t, filepath.Join(docs, "README.md")).Links
	pages, _ := filepath.Glob(filepath.Join(docs, "*.md"))
	for _, page := range pages {
		if name := filepath.Base(page); name != "README.md" && !slices.Contains(listed, name) {
			t.Errorf("docs/README.md does not list %s", name)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	root := t.TempDir()
	harness.WriteFiles(t, root, map[string]string{
		"README.md": "[a](docs/a.md#a-tests---flag) [b](docs/b.md) ![c](c.png) [web](https://example.com/#x) `[code](no.md)`\n",
		"docs/a.md": "# A test's `--flag`\n\n```\n# comment\n```\n\n| T |\n|---|\n| [d](#comment) |\n",
	})
	want := []string{"README.md: docs/b.md", "README.md: c.png", "docs/a.md: #comment"}
	if diff := cmp.Diff(want, manual.BrokenLinks(t, root)); diff != "" {
		t.Error(diff)
	}
}
