package junit_test

import (
	"testing"

	"gpushard/internal/report/junit"
)

func TestCleanTextDropsTerminalCodesAndNothingElse(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b[1;38:5:9mred\x1b(B\x1b[m":              "red",
		"\x1b[?25l\x1b[2Aup\x1b[2K\x1b[?25h":         "up",
		"[\x1b]8;;file:///w\a-Wall\x1b]8;;\a]":       "[-Wall]",
		"\x1b]8;;file:///w\x1b\\-Wall\x1b]8;;\x1b\\": "-Wall",
		"\x1b]8;;torn\nerror\a":                      "\uFFFD]8;;torn\nerror\uFFFD",
		"\x1b[12\x1b[error \x1b]8;":                  "\uFFFD[12\uFFFD[error \uFFFD]8;",
	} {
		if got := junit.CleanText(text); got != want {
			t.Errorf("CleanText(%q) = %q, want %q", text, got, want)
		}
	}
}
