package config

import (
	"regexp"
	"sync"
)

// Spelling is how a tool names the settings' flags.
type Spelling int

// In litshim's spelling no flag collides with one of lit's.
const (
	Plain Spelling = iota
	Lit
)

// Flag returns the name of a setting's flag, without its dashes.
func (s Spelling) Flag(name string) string {
	switch {
	case s == Plain || name == "gpus":
		return name
	case name == "jobs-per-gpu":
		return "gpu-jobs"
	}
	return "gpu-" + name
}

var flagInText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`--[a-z][a-z-]*`) })

// Respell rewrites the settings' flags in one of our own messages, which are written in the plain spelling.
func (s Spelling) Respell(message string) string {
	if s == Plain {
		return message
	}
	return flagInText().ReplaceAllStringFunc(message, func(flag string) string {
		if _, ours := findOption(flag[2:]); ours || flag == "--settings" {
			return "--" + s.Flag(flag[2:])
		}
		return flag
	})
}
