package result

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// SuiteDigest identifies a list of test names whatever their order.
func SuiteDigest(names []string) string {
	hash := sha256.New()
	stored := make([]string, len(names))
	for i, name := range names {
		stored[i] = string([]rune(name)) // as JSON stores invalid UTF-8, so that a merge gets the same digest
	}
	slices.Sort(stored)
	for _, name := range stored {
		fmt.Fprintf(hash, "%d:%s", len(name), name)
	}
	return hex.EncodeToString(hash.Sum(nil))
}
