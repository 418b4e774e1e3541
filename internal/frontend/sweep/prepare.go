package sweep

import (
	"cmp"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"

	"gpushard/internal/config"
	"gpushard/internal/format/metric"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/host/gpu"
)

// prepare finds every fault of the input that it can without running or writing anything.
func (s *Sweep) prepare(stdin io.Reader) (err error) {
	if err := cmp.Or(s.session.OpenPool(), s.session.NoPool); err != nil {
		return err
	}
	s.pool = s.session.Runner.Pool()
	s.hiddenEnv = s.pool.Host.Pin(s.session.Env, nil)
	if _, err := exec.LookPath("bash"); err == nil {
		s.shell = "bash"
	}
	if _, err := exec.LookPath("nice"); err == nil {
		s.nice = []string{"nice"}
	}
	// One more than the runs lets compiles of the same length get ahead, on a host with few CPUs.
	s.CompileJobs = cmp.Or(s.CompileJobs, max(runtime.GOMAXPROCS(0)-len(s.pool.Devices), min(s.runsAtOnce(), len(s.pool.Devices))+1))
	s.Ahead = cmp.Or(s.Ahead, s.CompileJobs+2*s.runsAtOnce())
	s.recipe = s.ingredients().Recipe()

	if s.Metric != "" {
		s.pattern, err = metric.Compile(s.Metric)
	} else if s.Results != "" {
		s.pattern, err = metric.CompileResults(s.Results)
	}
	if err != nil {
		return err
	}
	if s.input, err = readInputUntilStopped(s.session.Context, s.Options, stdin, s.console); err != nil {
		return err
	}
	if s.commands, err = parseCommands(s.Options, s.input, s.pool.Devices); err != nil {
		return err
	}
	if len(s.input.configs) > 1 && !s.input.reaches(s.commands.compile) && !s.input.reaches(s.commands.run) {
		s.console.Warnf("neither --compile nor --run has a placeholder such as {%s}, so every configuration runs the same commands", s.input.columns.Names[0])
	}
	if s.Confirm != "" && !s.input.reaches(s.commands.confirm) && !s.input.uses(s.commands.confirm, "dir") {
		s.console.Warnf("--confirm has no placeholder, so it cannot tell which winner to check")
	}
	// Unasked, it would multiply the work of a driver that cannot time one candidate.
	if !s.RetimeGiven && s.Best != "" && (s.Confirm != "" || s.tunes() && !s.retimesByDriver()) {
		s.Retime = defaultRetime
	}
	if s.BestFormat != "" {
		if s.bestFormat, err = parseBestFormat(s.BestFormat, s.input); err != nil {
			return err
		}
	}
	s.ranking, err = newRanking(s.Options, s.input)
	return err
}

// runsAtOnce is how many runs the pool can hold at once.
func (s *Sweep) runsAtOnce() int {
	switch count := s.session.Settings.Count; {
	case count == config.CountAll:
		return 1
	case count > 1 || count == 1 && (s.timed() || s.session.Settings.Exclusive):
		return max(min(len(s.pool.Devices)/count, s.session.Runner.Slots()), 1)
	}
	return s.session.Runner.Slots()
}

func (s *Sweep) ingredients() ledger.Ingredients {
	// Driver versions are left out: a sweep that outlasts an update can still resume.
	var models []string
	for _, device := range s.pool.Devices {
		models = append(models, fmt.Sprint(device.Arch, " ", device.CUs, " ", device.Chiplets))
	}
	slices.Sort(models)
	return ledger.Ingredients{
		Compile: s.Compile, Run: s.Run, Verify: s.Verify,
		Judging:  fmt.Sprint(s.Metric+s.Results, slices.Sorted(slices.Values(s.NotApplicable))),
		Hardware: fmt.Sprint(slices.Compact(models), s.pool.Host.Simulated != "", gpu.Overrides(s.session.Env)),
	}
}
