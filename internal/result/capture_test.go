package result_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"gpushard/internal/result"
)

func TestCaptureEqualsCutMiddleHoweverWritesAreSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(128, 400).Draw(t, "limit")
		chunks := rapid.SliceOf(rapid.StringN(0, 300, -1)).Draw(t, "chunks")
		capture := result.NewCapture(limit)
		for _, chunk := range chunks {
			if n, err := capture.Write([]byte(chunk)); n != len(chunk) || err != nil {
				t.Fatalf("Write = %d, %v", n, err)
			}
		}
		got, want := capture.String(), result.CutMiddle(strings.Join(chunks, ""), limit)
		if got != want || len(got) > limit || !utf8.ValidString(got) {
			t.Fatalf("got %q, want %q, valid and within %d bytes", got, want, limit)
		}
	})
}

func TestCutMiddle(t *testing.T) {
	whole := strings.Repeat("a", 200)
	if got := result.CutMiddle(whole, 200); got != whole {
		t.Errorf("text at the limit became %q", got)
	}
	want := fmt.Sprintf("%s\n[gpushard: 264 bytes cut here]\n%s", whole[:68], strings.Repeat("z", 68))
	if got := result.CutMiddle(whole+strings.Repeat("z", 200), 200); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
