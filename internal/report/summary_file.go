package report

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

const maxSummarySize = 1 << 30

func (s Summary) write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(s)
}

// Load reads back the run that Write put in a report folder.
func Load(dir string) (result.Run, error) {
	path := filepath.Join(dir, SummaryFile)
	info, err := os.Stat(path)
	if err != nil {
		return result.Run{}, fmt.Errorf("%s is not a finished report folder: %w", dir, err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxSummarySize {
		return result.Run{}, fmt.Errorf("%s is not a plain file of at most %s", path, console.Size(maxSummarySize))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return result.Run{}, err
	}
	var s Summary
	err = json.Unmarshal(data, &s)
	switch {
	case s.FormatVersion > result.FormatVersion:
		return result.Run{}, fmt.Errorf("%s has format version %d, and this gpushard reads version %d; upgrade gpushard",
			path, s.FormatVersion, result.FormatVersion)
	case err != nil:
		return result.Run{}, fmt.Errorf("%s is damaged (%w); repeat the run that wrote it", path, err)
	case s.FormatVersion != result.FormatVersion:
		return result.Run{}, fmt.Errorf("%s was not written by gpushard: it has no format_version", path)
	case s.Tests == nil:
		return result.Run{}, fmt.Errorf("%s is not a run's summary: it has no list of tests", path)
	}
	for i, test := range s.Tests {
		s.Tests[i] = test.Checked()
	}
	for _, row := range s.Commands {
		s.Run.Commands = append(s.Run.Commands, row.Command)
	}
	return s.Run, nil
}
