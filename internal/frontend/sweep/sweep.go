package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/format/metric"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
)

// Host is what a sweep is given of its process.
type Host struct {
	// Settings must have a ReportDir.
	Settings config.Settings
	Runner   *runner.Runner
	Env      environ.Env
	Console  *console.Console
	// Redraws reports that the console is a terminal, which shows a progress bar.
	Redraws bool
}

// Sweep is input that has been read and checked, ready to run.
type Sweep struct {
	Options
	settings config.Settings
	runner   *runner.Runner
	pool     gpu.Pool
	console  *console.Console
	redraws  bool
	// hiddenEnv is env with no GPU to be seen.
	env, hiddenEnv environ.Env
	shell          string
	nice           []string // what lowers a command's priority

	input    input
	commands commands
	metric   *metric.Pattern // nil unless runs are timed
	ranking  ranking
	recipe   ledger.Recipe

	results *ledger.File
	workDir string
	plan    *plan
	stop    context.CancelCauseFunc

	supervisors proc.Supervisors
}

// New reads the configurations of valid options, and finds every fault of the input.
// It writes and runs nothing.
func New(options Options, host Host, stdin io.Reader) (*Sweep, error) {
	s := &Sweep{
		Options: options, settings: host.Settings, runner: host.Runner, pool: host.Runner.Pool(),
		console: host.Console, redraws: host.Redraws, env: host.Env, shell: "sh",
	}
	s.hiddenEnv = s.pool.Host.Pin(s.env, nil)
	if _, err := exec.LookPath("bash"); err == nil {
		s.shell = "bash"
	}
	if _, err := exec.LookPath("nice"); err == nil {
		s.nice = []string{"nice"}
	}
	// One more than the runs lets compiles of the same length get ahead, on a host with few CPUs.
	s.CompileJobs = cmp.Or(s.CompileJobs, max(runtime.GOMAXPROCS(0)-len(s.pool.Devices), min(s.runJobs(), len(s.pool.Devices))+1))
	s.Ahead = cmp.Or(s.Ahead, s.CompileJobs+2*s.runJobs())
	s.recipe = s.ingredients().Recipe()

	var err error
	if s.Metric != "" {
		if s.metric, err = metric.Compile(s.Metric); err != nil {
			return nil, err
		}
	}
	if s.input, err = readInput(options, stdin, s.console); err != nil {
		return nil, err
	}
	if s.commands, err = parseCommands(options, s.input, s.pool.Devices); err != nil {
		return nil, err
	}
	if len(s.input.configs) > 1 && !s.input.reaches(s.commands.compile) && !s.input.reaches(s.commands.run) {
		s.console.Warnf("neither --compile nor --run has a placeholder such as {%s}, so every configuration runs the same commands", s.input.columns.Names[0])
	}
	if s.ranking, err = newRanking(options, s.input.columns.Names); err != nil {
		return nil, err
	}
	return s, s.runner.Check()
}

// runJobs is how many runs the pool can hold at once.
func (s *Sweep) runJobs() int {
	switch count := s.settings.Count; {
	case count == config.CountAll:
		return 1
	case count > 1 || count == 1 && (s.Metric != "" || s.settings.Exclusive):
		return max(min(len(s.pool.Devices)/count, s.runner.Slots()), 1)
	}
	return s.runner.Slots()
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
		Judging:  fmt.Sprint(s.Metric, slices.Sorted(slices.Values(s.NotApplicable))),
		Hardware: fmt.Sprint(slices.Compact(models), s.pool.Host.Simulated != "", gpu.Overrides(s.env)),
	}
}

// Execute does what the results file lacks. When ctx ends, work in progress is dropped and the outcome
// covers the rest. An error without an outcome means that nothing ran.
func (s *Sweep) Execute(ctx context.Context) (outcome *Outcome, err error) {
	if s.results, err = ledger.Open(s.Out, s.input.columns.Names); err != nil {
		return nil, err
	}
	var replaced map[int]bool
	defer func() { err = errors.Join(err, s.results.Close(replaced)) }()
	if s.workDir, err = makeWorkDir(s.Out); err != nil {
		return nil, err
	}
	defer removeTree(s.workDir)
	defer s.supervisors.Close()
	if err := s.makePlan(ctx); err != nil {
		return nil, err
	}
	if err := s.results.Prepare(); err != nil {
		return nil, err
	}
	if s.results.Torn {
		s.console.Printf("%s: dropped an unfinished last row", s.Out)
	}
	replaced = s.plan.replaced
	return s.summarize(s.runPending(ctx))
}

func (s *Sweep) makePlan(ctx context.Context) error {
	all := make([][]string, 0, len(s.input.configs)+len(s.results.Rows))
	for _, config := range s.input.configs {
		all = append(all, config.Values)
	}
	for _, row := range s.results.Rows {
		all = append(all, row.Values)
	}
	classes, err := s.classify(ctx, all)
	if err != nil {
		return err
	}
	s.plan = newPlan(s.Options, s.input, s.results.Rows, classes[:len(s.input.configs)], classes[len(s.input.configs):])
	return s.plan.checkRecipes(s.Options, s.results.Rows, s.recipe, s.console)
}
