package compile

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	// Only a generated file up to this size is searched for stamps. Version headers are far smaller.
	maxStampedBytes = 32 << 10
	// A larger input is hashed as a stream, and not searched for the macros of the clock.
	maxSearchedBytes = 8 << 20
	maxShownStamps   = 3
	shortCommit      = 7
)

// file is one state of a source or header.
type file struct {
	Path string `json:"path"`
	// Hash is 0 for a file that could not be read.
	Hash uint64 `json:"hash"`
	// Clock is __TIME__, __TIMESTAMP__ or __DATE__ if the file names it.
	Clock string `json:"clock,omitempty"`

	// The rest is for small generated files. Stamps hashes the lines with a date or a commit, and
	// Steady the other lines with the two folders replaced by their markers.
	Steady      uint64 `json:"steady,omitempty"`
	Stamps      uint64 `json:"stamps,omitempty"`
	ShownStamps string `json:"shown_stamps,omitempty"`
	HoldsFolder bool   `json:"holds_folder,omitempty"`
}

func (f *file) differsOnlyInComments(before *file) bool {
	return f.Steady != 0 && f.Steady == before.Steady && f.Stamps == before.Stamps && !f.HoldsFolder
}

var (
	stampName = sync.OnceValue(func() *regexp.Regexp {
		// The value must have two digits, which a switch such as HAVE_SHA1 or an include guard does not.
		return regexp.MustCompile(`(?:\b|_|-D)(?:COMMIT|REVISION|GIT|GITHASH|SHA1?|TIMESTAMP|BUILD_?(?:DATE|TIME|ID|NUMBER))(?:_\w*)?[ =\[].*\d.*\d`)
	})
	stampValue = sync.OnceValue(func() *regexp.Regexp {
		const date, words, clock = `\b20\d\d[-/][01]\d[-/][0-3]\d`, `\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d+,? 20\d\d`, `[0-2]\d:[0-5]\d:[0-5]\d`
		// ROCm's libraries write the commit with no quotes, as in `#define ROCBLAS_VERSION_TWEAK 2844-cc18d25f`.
		return regexp.MustCompile(date + `|` + words + `|` + clock + `|(?:["+]|-g|_TWEAK[\s=]+(?:\S*-)?)([0-9a-f]{7,40})\b`)
	})
)

// stampIn reports whether a line or a definition holds a date or a commit, and returns as much of
// that as is safe to show.
func stampIn(line string) (shown []string, found bool) {
	for _, match := range stampValue().FindAllStringSubmatch(line, -1) {
		if commit := match[1]; commit != "" {
			match[0] = commit[:shortCommit]
		}
		shown = append(shown, match[0])
	}
	return shown, shown != nil || stampName().MatchString(line)
}

// readFile describes the file at an absolute path.
func (f *folder) readFile(path string) file {
	state := file{Path: f.mark(path)}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return state
	}
	if info.Size() > maxSearchedBytes {
		state.Hash = hashFile(path)
		return state
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return state
	}
	state.Hash = hashOf(content)
	if !isOurs(state.Path) {
		return state
	}
	for _, macro := range []string{"__DATE__", "__TIMESTAMP__", "__TIME__"} {
		if bytes.Contains(content, []byte(macro)) {
			state.Clock = macro
		}
	}
	if len(content) <= maxStampedBytes && mayBeGenerated(state.Path) {
		f.findStamps(&state, string(content))
	}
	return state
}

// mayBeGenerated also goes by name, since some projects write their version header among the sources.
func mayBeGenerated(marked string) bool {
	name := strings.ToLower(filepath.Base(marked))
	return strings.HasPrefix(marked, buildMarker) || slices.ContainsFunc([]string{"version", "revision", "commit", "git", "build", "stamp"},
		func(word string) bool { return strings.Contains(name, word) })
}

func isComment(line string) bool {
	line = strings.TrimSpace(line)
	_, after, _ := strings.Cut(line, "*/")
	return strings.HasPrefix(line, "//") || after == "" && (strings.HasPrefix(line, "/*") || strings.HasPrefix(line, "* "))
}

func (f *folder) findStamps(state *file, content string) {
	var steady, stamps []byte
	var shown []string
	for line := range strings.Lines(content) {
		if isComment(line) {
			line = "\n" // a date or a path there changes no object
		}
		marked := f.mark(line)
		if values, found := stampIn(marked); found {
			stamps, shown = append(stamps, marked...), append(shown, values...)
		} else {
			steady = append(steady, marked...)
		}
		state.HoldsFolder = state.HoldsFolder || marked != line
	}
	if state.Steady = hashOf(steady); stamps != nil {
		state.Stamps, state.ShownStamps = hashOf(stamps), strings.Join(shown[:min(len(shown), maxShownStamps)], " ")
	}
}

func hashOf(content []byte) uint64 {
	sum := sha256.Sum256(content)
	return binary.LittleEndian.Uint64(sum[:])
}

// hashFile returns 0 for a file that cannot be read.
func hashFile(path string) uint64 {
	content, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer content.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, content); err != nil {
		return 0
	}
	return binary.LittleEndian.Uint64(hash.Sum(nil))
}
