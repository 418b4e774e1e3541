package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/base/secret"
)

// Ignored is a finding that a comment excuses. It is no fault.
type Ignored struct {
	Finding
	Reason string `json:"reason"`
}

// ignoreComment is "# gpushard: ignore KIND [WORD]: REASON", or the same with ignore-all.
type ignoreComment struct {
	line               int
	all                bool
	kind, word, reason string
	// first and last are the lines that it covers.
	first, last int
	used        bool
}

var ignorePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`#\s*gpushard:\s*ignore(-all)?\b\s*([^\s:]*)\s*([^:]*)(?::(.*))?`)
})

func (c *ignoreComment) matches(f Finding) bool {
	return c.kind == f.Kind && (strings.Contains(f.Message, c.word) || strings.Contains(f.File, c.word))
}

// readIgnores returns the valid comments of a file, and notes the others.
func (e *examination) readIgnores(file string) (comments []*ignoreComment) {
	path := file
	if !filepath.IsAbs(path) {
		path = filepath.Join(e.base, file)
	}
	text, ok := e.overlay[path]
	if info, err := os.Stat(path); !ok && err == nil && info.Mode().IsRegular() {
		data, _ := os.ReadFile(path) // it was read once already, within its limit
		text = string(data)
	}
	lines := strings.Split(text, "\n")
	isComment := func(i int) bool { return strings.HasPrefix(strings.TrimSpace(lines[i]), "#") }
	for i, line := range lines {
		match := ignorePattern().FindStringSubmatch(line)
		if match == nil {
			continue
		}
		first := i
		for first+1 < len(lines) && isComment(first) {
			first++
		}
		last := first
		for last+1 < len(lines) && strings.HasSuffix(strings.TrimRight(lines[last], "\r"), `\`) {
			last++
		}
		comment := &ignoreComment{
			line: i + 1, all: match[1] != "", kind: match[2], word: strings.TrimSpace(match[3]),
			reason: secret.Text(strings.TrimSpace(match[4])), first: first + 1, last: last + 1,
		}
		if !slices.Contains(kinds, comment.kind) || comment.reason == "" {
			e.note("%s:%d: nothing is ignored: write `# gpushard: ignore KIND: REASON`, with a reason and one of %s",
				file, comment.line, strings.Join(kinds, ", "))
			continue
		}
		comments = append(comments, comment)
	}
	return comments
}

// applyIgnores moves the findings that comments excuse out of the faults.
func (e *examination) applyIgnores() {
	byFile := map[string][]*ignoreComment{}
	commentsIn := func(file string) []*ignoreComment {
		if _, read := byFile[file]; !read && file != commandLine {
			byFile[file] = e.readIgnores(file)
		}
		return byFile[file]
	}
	ignoreWhere := func(comments func(Finding) []*ignoreComment, covers func(*ignoreComment, Finding) bool) {
		e.report.Findings = slices.DeleteFunc(e.report.Findings, func(f Finding) bool {
			for _, comment := range comments(f) {
				if comment.matches(f) && covers(comment, f) {
					comment.used = comment.used || f.Line > 0
					if !slices.ContainsFunc(e.report.Ignored, func(other Ignored) bool { return other.same(f) }) {
						e.report.Ignored = append(e.report.Ignored, Ignored{f, comment.reason})
					}
					return true
				}
			}
			return false
		})
	}
	own := func(f Finding) []*ignoreComment { return commentsIn(f.File) }
	ignoreWhere(own, func(c *ignoreComment, f Finding) bool { return c.all || c.first <= f.Line && f.Line <= c.last })
	// A missing line has no place for a comment, so any that is not about a line of its own will do.
	ignoreWhere(own, func(c *ignoreComment, f Finding) bool { return f.Line == 0 && !c.used })
	ignoreWhere(func(Finding) []*ignoreComment { return commentsIn(e.relative(e.workspaceRC())) },
		func(c *ignoreComment, _ Finding) bool { return c.all })
}
