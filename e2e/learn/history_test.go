package learn_test

import (
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func TestFailuresAreNewKnownOrFlaky(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{
		"known": "RUN: false", "new": "RUN: test ! -e $TOP/broken",
		"flaky": "RUN: test ! -e $TOP/broken && { test -e $TOP/tried || { touch $TOP/tried; false; }; }",
	})
	p.run("litshim", "--gpu-retries=1", "s").Want(t, 1)
	p.write(map[string]string{"broken": ""})
	p.run("litshim", "s").Want(t, 1, "[new]", "[known]", "[flaky]")
	for _, want := range []result.Novelty{result.NewFailure, result.KnownFailure, result.FlakyFailure} {
		if got := p.test("s :: " + string(want) + ".t").Novelty; got != want {
			t.Errorf("the %s failure is marked %q", want, got)
		}
	}
	if got := p.remembered()["s :: flaky.t"]; got.Runs != 2 || got.Failures != 1 || got.Flaky != 1 || got.UsedGPU != nil || got.Memory != nil {
		t.Errorf("on simulated GPUs, got %+v", got)
	}
	p.run("gpushard", "history").Want(t, 0, "3 tests remembered", "SLOWEST", "FLAKIEST")

	// Another project's test of the same name has no past.
	other := newLitProject(t, map[string]string{"known": "RUN: false"})
	other.env = other.env.With("XDG_CACHE_HOME", p.env.Get("XDG_CACHE_HOME"))
	other.run("gpushard", "history").Want(t, 0, "no test has run in this folder")
	other.run("litshim", "s").Want(t, 1, "[new]")
}

func TestHistoryOfAnEarlierReleaseAndOfNone(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.Env(t))
	p.write(map[string]string{"old.json": `{"version":1,"tests":{"s :: a.t":{"seconds":1.5,"measured":7}}}`, "torn.json": `{"version":1,"te`})
	if got := p.remembered("--history", "old.json")["s :: a.t"]; got.Seconds != 1.5 || got.Runs != 1 || got.UsedGPU != nil {
		t.Errorf("got %+v", got)
	}
	p.run("gpushard", "history", "--history", "torn.json").Want(t, 2, "torn.json: history is damaged")
}
