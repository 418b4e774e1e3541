package suite

import (
	"testing"
	"time"
)

func TestAWorkerJoinsAFamilyOnlyWhenTheSetUpPays(t *testing.T) {
	aSecondAgo := time.Now().Add(-time.Second)
	for name, c := range map[string]struct {
		family
		left int
		want bool
	}{
		"nobody has begun":            {family{}, 1, true},
		"the set-up is still going":   {family{members: 1}, 1000, false},
		"a cheap set-up":              {family{members: 1, measured: aSecondAgo, setUp: time.Millisecond, started: 1000}, 1, true},
		"less is left than it costs":  {family{members: 1, measured: aSecondAgo, setUp: time.Hour, started: 1}, 10, false},
		"more is left than it costs":  {family{members: 1, measured: aSecondAgo, setUp: time.Minute, started: 1}, 100, true},
		"tests that must be together": {family{members: 1, measured: aSecondAgo, single: true}, 100, false},
	} {
		if got := (&familyQueue{family: &c.family, tests: make([]*Test, c.left)}).admits(); got != c.want {
			t.Errorf("%s: admits is %t, want %t", name, got, c.want)
		}
	}
}
