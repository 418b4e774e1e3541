package explain

import (
	"context"
	"strings"
	"testing"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/fingerprint"
)

func TestHitsFromAnotherHostAreWarnedOfUntilTheKeysDiffer(t *testing.T) {
	const miss, warned = false, true
	type step struct {
		host, flags string
		action      int
		hit, warned bool
	}
	for name, steps := range map[string][]step{
		"every later hit":      {{host: "a"}, {"b", "", 0, true, warned}, {"b", "", 0, true, warned}, {"b", "", 0, true, warned}},
		"an incremental build": {{host: "a"}, {host: "b", action: 1}, {host: "b", action: 1, hit: true}, {"b", "", 0, true, warned}},
		"made again here":      {{host: "a"}, {"b", "", 0, miss, warned}, {host: "b", hit: true}},
		"back on the first":    {{host: "a"}, {"b", "", 0, true, warned}, {"a", "", 0, true, warned}, {host: "a", hit: true}},
		"a third host":         {{host: "a"}, {"b", "", 0, true, warned}, {"c", "", 0, true, warned}, {"c", "", 0, true, warned}},
		"a cache of its own":   {{host: "a"}, {host: "b", flags: "--remote_cache=http://b"}, {host: "b", flags: "--remote_cache=http://b", hit: true}},
		"an executor":          {{host: "a"}, {host: "b", flags: "--remote_executor=http://cache", hit: true}},
	} {
		for _, fact := range []string{"operating system", "image", "compiler cc"} {
			var earlier *fingerprint.Build
			for i, step := range steps {
				action := pipeline()[step.action]
				action.Hit = step.hit
				build := buildWith(t, eventsWith(step.flags), action)
				build.Host = fingerprint.Fields{fact: step.host}
				e, err := Explain(build, earlier, nil)
				if err != nil || strings.Contains(strings.Join(e.Warnings, ""), "hosts differ ("+fact) != step.warned {
					t.Errorf("%s, %s, build %d: got %q, %v", name, fact, i, e.Warnings, err)
				}
				earlier = stored(t, build)
			}
		}
	}
}

func TestTheImageIsNoted(t *testing.T) {
	for want, env := range map[string]environ.Env{
		"rocm/dev:7.0": {"CI_JOB_IMAGE=rocm/dev:7.0"},
		"mine":         {"CI_JOB_IMAGE=rocm/dev:7.0", "GPUSHARD_IMAGE=mine"},
	} {
		build := &fingerprint.Build{}
		if noteHost(context.Background(), build, env); build.Host["image"] != want || build.Host["operating system"] == "" {
			t.Errorf("%q: got %q", env, build.Host)
		}
	}
}
