package workaround

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/host/lease"
)

// Finding is what the runs without a workaround showed.
type Finding string

// The findings.
const (
	StillNeeded Finding = "still-needed"
	NoFailure   Finding = "no-failure"
	NotTested   Finding = "not-tested"
)

// Verdict is the answer for one workaround.
type Verdict struct {
	Name    string  `json:"name"`
	Finding Finding `json:"verdict"`
	// Runs counts those that were made, the last included.
	Runs int `json:"runs"`
	// RuledOut is the failure rate that the runs rule out with 95% confidence: at that rate or a
	// higher one, they would all pass less than one time in twenty.
	RuledOut float64  `json:"ruled_out_rate,omitempty"`
	Failures []string `json:"failures,omitempty"`
	// Obstacle says why a workaround was not tested.
	Obstacle string `json:"obstacle,omitempty"`
}

func (v Verdict) String() string {
	switch v.Finding {
	case StillNeeded:
		return fmt.Sprintf("%s: still needed; run %d without it failed: %s", v.Name, v.Runs, strings.Join(v.Failures, "; "))
	case NoFailure:
		return fmt.Sprintf("%s: no failure in %s without it, which rules out a failure rate of %.1f%% or more (95%% confidence)",
			v.Name, console.Count(v.Runs, "run"), 100*v.RuledOut)
	}
	return fmt.Sprintf("%s: not tested: %s", v.Name, v.Obstacle)
}

// Verifier finds out whether workarounds are still needed.
type Verifier struct {
	Leases  lease.Dir
	Runs    int
	Console *console.Console
	// Args is the user's test command. Output takes both of its streams.
	Args   []string
	Env    environ.Env
	Output io.Writer
}

// Verify runs the tests that a workaround affects without it, until one fails or the runs are spent.
// The tests' own verdicts decide, since a command also fails when its build does.
func (v Verifier) Verify(name string) (Verdict, error) {
	verdict := Verdict{Name: name}
	for verdict.Runs < v.Runs {
		verdict.Runs++
		v.Console.Printf("run %d of %d without workaround %s", verdict.Runs, v.Runs, console.Printable(name))
		trial := config.Trial{Workaround: name, ID: fmt.Sprintf("%016x", rand.Uint64())}
		tests := exec.Command(v.Args[0], v.Args[1:]...)
		tests.Env, tests.Stdout, tests.Stderr = trial.In(v.Env), v.Output, v.Output
		runErr := tests.Run()
		if _, exited := errors.AsType[*exec.ExitError](runErr); runErr != nil && !exited {
			return verdict, fmt.Errorf("cannot run the tests: %w", runErr)
		}
		filed, err := collectTrial(v.Leases, trial)
		switch {
		case err != nil:
			return verdict, err
		case len(filed.Failures) > 0:
			verdict.Finding, verdict.Failures = StillNeeded, filed.Failures
			return verdict, nil
		case filed.Unfinished > 0:
			verdict.Obstacle = console.Count(filed.Unfinished, "test") + " that it affects could not run; see the messages above"
		case runErr != nil:
			verdict.Obstacle = fmt.Sprintf("the command failed (%v), though no test that the workaround affects did; see the messages above", runErr)
		case filed.Ran == 0:
			verdict.Obstacle = "it matched nothing that the command ran, or only tests that skipped; check its match and cases, and that the command runs its tests " +
				"through gpushard or litshim with the lease directory " + v.Leases.Path
		default:
			continue
		}
		verdict.Finding = NotTested
		return verdict, nil
	}
	verdict.Finding, verdict.RuledOut = NoFailure, 1-math.Pow(0.05, 1/float64(v.Runs))
	return verdict, nil
}

// Choose returns the workarounds to verify: those asked for, or else all.
func Choose(settings config.Settings, asked []string) ([]string, error) {
	var all []string
	for _, w := range settings.Workarounds {
		all = append(all, w.Name)
	}
	if len(all) == 0 {
		return nil, errors.New("there is no [[workaround]] to verify; run this where gpushard.toml is, or give --settings")
	}
	for _, name := range asked {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("%s has no workaround %q; the nearest is %q", settings.File, name, config.Nearest(name, all))
		}
	}
	if len(asked) == 0 {
		return all, nil
	}
	return asked, nil
}
