package space

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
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
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		data, err = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		data, err = fromUTF16(data, binary.BigEndian)
	}
	if err != nil {
		return "", err
	}
	// Joined files have a byte order mark at the start of each part. DOS ends a file with Ctrl-Z.
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\n\ufeff", "\n")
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

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	if len(data)%2 != 0 {
		return nil, errors.New("its UTF-16 text is cut short; save the file as UTF-8")
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units))), nil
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
