package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const maxLocks = 64

var lockName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_.:/-]{1,100}$`) })

// LockNames returns the names in Locks.
func (n Needs) LockNames() []string {
	return strings.FieldsFunc(n.Locks, func(r rune) bool { return r == ',' })
}

// addLocks adds to the locks that a test has. Replacing them would let two rules undo each other.
func addLocks(s *Settings, text string) error {
	names := s.LockNames()
	for name := range strings.SplitSeq(text, ",") {
		if name = strings.TrimSpace(name); !lockName().MatchString(name) {
			return fmt.Errorf("%q is not a name for a lock; use up to 100 letters, digits and _ . : / -", name)
		}
		names = append(names, name)
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > maxLocks {
		return fmt.Errorf("a test can have at most %d locks; let tests share names", maxLocks)
	}
	s.Locks = strings.Join(names, ",")
	return nil
}
