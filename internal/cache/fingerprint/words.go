package fingerprint

// MaskWord returns what may be kept of a word of a command line, given the word before it.
func MaskWord(before, word string) string {
	if guardsNext(before) {
		return Hide(word)
	}
	return maskWord(word, trustShort)
}
