package junit

import (
	"os"

	"gpushard/internal/result"
)

// Standalone returns a document that can serve as the test's JUnitPath in another process, which
// has neither its framework's XML nor its secrets.
func Standalone(test result.Test) Document {
	if _, err := os.Stat(test.JUnitPath); err != nil {
		return FromTest(test)
	}
	document := suitesOf(test)
	document.Name, document.Comment = test.Name, encodeRecord(test.Hidden(nil))
	return document
}
