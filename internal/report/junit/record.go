package junit

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"gpushard/internal/result"
)

// The record travels in a comment on the second line, where no JUnit reader shows it and where it
// can be read without parsing the cases. Base64 keeps it clear of what a comment may not hold.
const (
	commentStart = "<!-- "
	commentEnd   = " -->\n"
	maxComment   = 8 << 20
)

func recordPrefix() string { return "gpushard-record " + strconv.Itoa(result.FormatVersion) + " " }

func encodeRecord(test result.Test) string {
	data, err := json.Marshal(test.Brief())
	if err != nil || base64.StdEncoding.EncodedLen(len(data)) > maxComment/2 {
		return "" // the cases still stand without it
	}
	return recordPrefix() + base64.StdEncoding.EncodeToString(data)
}

func decodeRecord(comment string) (result.Test, bool) {
	encoded, ok := strings.CutPrefix(comment, recordPrefix())
	data, err := base64.StdEncoding.DecodeString(encoded)
	var test result.Test
	if !ok || err != nil || json.Unmarshal(data, &test) != nil {
		return result.Test{}, false
	}
	return test.Checked(), true
}

// ReadRecord returns the record that FromTest embedded in the file, as result.Test.Brief gives it,
// with JUnitPath set to path. It is false for anyone else's file and for another format version.
func ReadRecord(path string) (result.Test, bool) {
	test, ok := decodeRecord(ReadComment(path))
	if ok {
		test.JUnitPath = path
	}
	return test, ok
}

// ReadComment returns the Comment of the Document that was written to path, or "".
func ReadComment(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not hang us
	if err != nil {
		return ""
	}
	defer file.Close()
	return readComment(file)
}

func readComment(file io.Reader) string {
	reader := bufio.NewReader(io.LimitReader(file, maxComment))
	const start = declaration + commentStart
	if head, _ := reader.Peek(len(start)); string(head) != start {
		return ""
	}
	_, _ = reader.Discard(len(start))
	line, _ := reader.ReadString('\n')
	if comment, ok := strings.CutSuffix(line, commentEnd); ok {
		return comment
	}
	return ""
}
