package space

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"gpushard/internal/base/charset"
)

// readText returns a file as UTF-8 with \n line ends, however it was saved.
func readText(file io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFileBytes:
		return "", fmt.Errorf("larger than the limit of %d MiB; split it", maxFileBytes>>20)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")), bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return "", errors.New("this is a workbook or an archive; save it as CSV")
	}
	decoded := string(charset.ToUTF8(data))
	if strings.HasSuffix(decoded, "\uFFFD") {
		return "", errors.New("its last character is cut short; save the file again as UTF-8")
	}
	// Joined files have a byte order mark at the start of each part. DOS ends a file with Ctrl-Z.
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(decoded)
	text = strings.ReplaceAll(text, "\n\ufeff", "\n")
	text = strings.TrimSuffix(text, "\x1a")
	number := 0
	for line := range strings.Lines(text) {
		number++
		if strings.Contains(line, "\x00") {
			return "", fmt.Errorf("line %d holds a NUL byte, which no command can be given; save the file as UTF-8 text", number)
		}
		if !utf8.ValidString(line) && !isComment(line) {
			return "", fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return text, nil
}

func isComment(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") }

// ReadLines reads a file in which each line is a configuration. The notes name lines that may not be one.
func ReadLines(file io.Reader) (axis Axis, notes []string, err error) {
	text, err := readText(file)
	if err != nil {
		return Axis{}, nil, err
	}
	axis = Axis{Columns: []string{LineColumn}}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line == "" || isComment(line) {
			continue
		}
		if err := axis.add(Config{[]string{line}, number}); err != nil {
			return Axis{}, nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(axis.Rows) == 0 {
		return Axis{}, nil, errors.New("it holds no configurations")
	}
	return axis, append(trailingCommentNote(axis), oddEndNotes(axis, lineTraits(axis.Rows)...)...), nil
}
