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
	for _, name := range slices.Sorted(slices.Values(names)) {
		fmt.Fprintf(hash, "%d:%s", len(name), name)
	}
	return hex.EncodeToString(hash.Sum(nil))
}
