// Package charset turns the files that users save into UTF-8.
package charset

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 drops a byte order mark, and decodes the UTF-16 that one announces. Other bytes stay as they are.
func ToUTF8(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what cannot be decoded becomes U+FFFD
	return text
}
