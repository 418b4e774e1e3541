// Package manual checks the manual, in the checkout and in the release archive.
package manual

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"gpushard/e2e/harness"
)

// notInAnchors matches what GitHub drops from a heading to make its anchor.
var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

// Page is what a Markdown file links to, and what can be linked to in it.
type Page struct{ Links, Anchors []string }

// Read parses a Markdown file.
func Read(t testing.TB, path string) Page {
	t.Helper()
	source := []byte(harness.ReadFile(t, path))
	var page Page
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	// The walker returns no error.
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Image:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Heading:
			title := notInAnchors.ReplaceAllString(strings.ToLower(string(node.Lines().Value(source))), "")
			page.Anchors = append(page.Anchors, strings.ReplaceAll(title, " ", "-"))
		}
		return ast.WalkContinue, nil
	})
	return page
}

// BrokenLinks describes each link, in the Markdown under root, to a file or a heading that is not there.
func BrokenLinks(t testing.TB, root string) []string {
	t.Helper()
	var broken []string
	paths := []string{filepath.Join(root, "README.md")}
	for _, pattern := range []string{"docs/*.md", "examples/*/*.md"} {
		found, _ := filepath.Glob(filepath.Join(root, pattern))
		paths = append(paths, found...)
	}
	for _, path := range paths {
		for _, link := range Read(t, path).Links {
			if !resolves(t, path, link) {
				broken = append(broken, fmt.Sprintf("%s: %s", strings.TrimPrefix(path, root+"/"), link))
			}
		}
	}
	return broken
}

func resolves(t testing.TB, from, link string) bool {
	t.Helper()
	address, err := url.Parse(link)
	if err != nil || address.IsAbs() {
		return err == nil
	}
	target := from
	if address.Path != "" {
		target = filepath.Join(filepath.Dir(from), address.Path)
	}
	if _, err := os.Stat(target); err != nil {
		return false
	}
	return address.Fragment == "" || slices.Contains(Read(t, target).Anchors, address.Fragment)
}
