package junit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
	"gpushard/internal/result"
)

// MaxFileSize is the largest JUnit file of a framework that is read.
const MaxFileSize = 512 << 20

// maxInMemory is the largest file that an attempt holds as bytes.
const maxInMemory = 1 << 20

// open refuses what is not a plain file, and a file over MaxFileSize unless we wrote it: ours may
// be larger than the one that it was made from.
func open(path string) (*os.File, *io.SectionReader, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, nil, err
	case !info.Mode().IsRegular():
		return nil, nil, fmt.Errorf("%s is not a plain file", path)
	case info.Size() > MaxFileSize && !strings.HasPrefix(ReadComment(path), "gpushard-"):
		return nil, nil, fmt.Errorf("%s is over the limit of %s for a JUnit file", path, console.Size(MaxFileSize))
	}
	file, err := os.Open(path)
	return file, io.NewSectionReader(file, 0, info.Size()), err
}

// Read reads a JUnit file of any framework. With an error it still returns the cases that are complete.
func Read(path string) (Document, error) {
	file, content, err := open(path)
	if err != nil {
		return Document{}, err
	}
	defer file.Close()
	return parse(content, secret.ValuesIn())
}

// parsed is a large file's cases, with what is wrong with the file.
type parsed struct {
	document Document
	damage   error
}

// Attach makes the file the attempt's framework XML. The attempt's Secrets must be set first.
func Attach(attempt *result.Attempt, path string) error {
	attempt.FrameworkXML, attempt.FrameworkParsed = nil, nil
	file, content, err := open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if content.Size() <= maxInMemory {
		attempt.FrameworkXML, err = io.ReadAll(content)
		return err
	}
	document, damage := parse(content, secretsOf(*attempt))
	document.Pack() // blocks never change, so every reader of the attempt can share them
	attempt.FrameworkParsed = &parsed{document, damage}
	return nil
}

// Doubt says why an attempt's framework XML could hide a failure, or is nil. Its text follows the file's name.
func Doubt(attempt result.Attempt) error {
	document, err := readAttempt(attempt)
	if errors.As(err, &incompleteError{}) {
		return fmt.Errorf("is cut short or is not JUnit XML: %w", err)
	}
	for suite := range document.All() {
		for _, c := range suite.Cases {
			if i := slices.IndexFunc(c.Outcomes, func(o Outcome) bool { return o.Type == unknownStatus }); i >= 0 {
				return fmt.Errorf("has the case %s: %s", oneLine(c.fullName()), oneLine(c.Outcomes[i].Message))
			}
		}
	}
	return nil
}

func readAttempt(attempt result.Attempt) (Document, error) {
	if large, ok := attempt.FrameworkParsed.(*parsed); ok {
		return Document{blocks: slices.Clone(large.document.blocks)}, large.damage
	}
	if len(attempt.FrameworkXML) == 0 {
		return Document{}, errBlank
	}
	return parse(inMemory(attempt.FrameworkXML), secretsOf(attempt))
}

func secretsOf(attempt result.Attempt) secret.Values { return secret.ValuesIn().With(attempt.Secrets) }

func inMemory(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}
