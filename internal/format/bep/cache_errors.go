package bep

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	maxCacheErrors     = 50
	maxCacheErrorBytes = 500
)

// CacheError is a complaint about a cache, which Bazel makes only in its progress text.
type CacheError struct {
	// Message is Bazel's line from WARNING or ERROR on. It may quote a URL with credentials.
	Message string
	Count   int
}

var terminalCodes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`) })

var cacheComplaint = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)remote cache\b|disk cache\b|remote execution capabilities|` +
		`BulkTransferException|CacheNotFoundException|missing digest|lost inputs|do not exist remotely`)
})

func (b *Build) noteCacheErrors(text string) {
	if !strings.Contains(text, "WARNING") && !strings.Contains(text, "ERROR") {
		return
	}
	lines := strings.FieldsFunc(terminalCodes().ReplaceAllString(text, ""), func(r rune) bool { return r == '\n' || r == '\r' })
	for i, line := range lines {
		if strings.HasPrefix(line, "(") { // --show_timestamps
			_, line, _ = strings.Cut(line, ") ")
		}
		if !strings.HasPrefix(line, "WARNING: ") && !strings.HasPrefix(line, "ERROR: ") || !cacheComplaint().MatchString(line) {
			continue
		}
		if line = strings.TrimSpace(line); strings.HasSuffix(line, ":") && i+1 < len(lines) {
			line += " " + strings.TrimSpace(lines[i+1]) // "2 errors during bulk transfer:" and the first of them
		}
		b.countCacheError(strings.ToValidUTF8(line[:min(len(line), maxCacheErrorBytes)], ""))
	}
}

func (b *Build) countCacheError(message string) {
	if i := slices.IndexFunc(b.CacheErrors, func(e CacheError) bool { return e.Message == message }); i >= 0 {
		b.CacheErrors[i].Count++
	} else if len(b.CacheErrors) < maxCacheErrors {
		b.CacheErrors = append(b.CacheErrors, CacheError{message, 1})
	}
}
