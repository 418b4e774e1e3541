package workaround_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/workaround"
)

func entry(name string, cases ...string) config.Workaround {
	return config.Workaround{
		Name: name, Selector: config.Selector{Match: []string{"test"}}, Cases: cases,
		EnvAppend: map[string]string{"FLAGS": name, "MY_PATH": name},
	}
}

func TestPlan(t *testing.T) {
	all := []config.Workaround{entry("whole"), entry("a", "A*"), entry("b", "B*")}
	for _, c := range []struct {
		test, trial string
		want        []string
	}{
		{"other", "", []string{": own"}},
		{"test", "", []string{"a + b: own whole a b", "a: own whole a", "b: own whole b", "other cases: own whole"}},
		{"test", "a", []string{"a + b: own whole b", "a: own whole"}},
		{"other", "a", nil},
	} {
		groups, err := workaround.Plan(config.Settings{Workarounds: all, Trial: config.Trial{Workaround: c.trial}}, c.test)
		var got []string
		for _, group := range groups {
			env := group.Apply(environ.Env{"FLAGS=own"})
			got = append(got, group.Name+": "+env.Get("FLAGS"))
			if want := strings.Join(group.Names(), ":"); env.Get("MY_PATH") != want {
				t.Errorf("MY_PATH is %q, want %q", env.Get("MY_PATH"), want)
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s, trial %q: %v\n%s", c.test, c.trial, err, diff)
		}
	}
}

func passesFilter(filter, name string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	positive, negative, _ := strings.Cut(filter, "-")
	return (positive == "" || slices.ContainsFunc(strings.Split(positive, ":"), matches)) &&
		!slices.ContainsFunc(strings.Split(negative, ":"), matches)
}

func TestGoogleTestGroupsPartitionTheUsersFilter(t *testing.T) {
	scratch := t.TempDir()
	glob := rapid.StringMatching(`[ab*?]{1,3}(\.[ab*?]{1,2})?`)
	rapid.Check(t, func(t *rapid.T) {
		own := glob.Draw(t, "positive") + ":" + glob.Draw(t, "more") + "-" + rapid.StringMatching(`([ab]\*b)?`).Draw(t, "negative")
		cases := glob.Draw(t, "cases")
		groups, _ := workaround.Plan(config.Settings{Workarounds: []config.Workaround{entry("w", cases)}}, "test")
		var filters []string
		for _, group := range groups {
			selection, err := group.Select(environ.Env{"TESTBRIDGE_TEST_ONLY=" + own, "TEST_TMPDIR=" + scratch}, nil, "")
			if err != nil {
				t.Fatal(err)
			}
			selection.Close()
			filters = append(filters, selection.Env.Get("GTEST_FILTER"))
		}
		parts := []string{"a", "b", "aa", "ab", "ba", "bb", "aba"}
		for _, suite := range parts {
			for _, test := range parts {
				name := suite + "." + test
				with, without := passesFilter(filters[0], name), passesFilter(filters[1], name)
				if with && without || (with || without) != passesFilter(own, name) || without && passesFilter(cases, name) {
					t.Fatalf("%s: with the workaround %t, without %t; filters %q", name, with, without, filters)
				}
			}
		}
	})
}
