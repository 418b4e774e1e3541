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
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/metric"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// Sweep is one run over a list of configurations.
type Sweep struct {
	Options
	session *session.Session
	pool    gpu.Pool
	console *console.Console
	secrets secret.Values
	// hiddenEnv is the environment with no GPU to be seen.
	hiddenEnv   environ.Env
	shell       string
	nice        []string // what lowers a command's priority
	supervisors proc.Supervisors

	input      input
	unlisted   []unlisted
	commands   commands
	pattern    *metric.Pattern // nil unless runs are timed
	ranking    ranking
	bestFormat *bestFormat
	recipe     ledger.Recipe

	results *ledger.File
	workDir string
	plan    plan
	written []written
	// earlier counts the configurations that needed no run, and failures this run's.
	earlier, failures int
	finalNames        map[string]int
	deadDrivers       map[space.Key]bool

	ambiguityWarning, unitWarning sync.Once
}

// Run does what the results file lacks, and returns the exit code. With no outcome, nothing ran.
func Run(run *session.Session, options Options, stdin io.Reader) (outcome *Outcome, code int, err error) {
	s := &Sweep{
		Options: options, session: run, console: run.Console, secrets: secret.ValuesIn(run.Env), shell: "sh",
		finalNames: map[string]int{}, deadDrivers: map[space.Key]bool{},
	}
	if err = s.prepare(stdin); err == nil {
		outcome, err = s.execute(run.Context)
	}
	switch {
	case run.Signal() != 0:
		return outcome, result.ExitFindings, errors.New("interrupted; run the same command again to resume")
	case outcome == nil:
		return nil, result.ExitBadInput, err
	case err != nil || outcome.failed:
		return outcome, result.ExitFindings, err
	}
	return outcome, 0, nil
}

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

func (s *Sweep) execute(ctx context.Context) (outcome *Outcome, err error) {
	if s.results, err = ledger.Open(s.Out, s.input.columns.Names); err != nil {
		return nil, err
	}
	var leaving map[int]bool
	defer func() { err = errors.Join(err, s.results.Close(leaving)) }()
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
	if err := s.readmit(); err != nil {
		return nil, err
	}
	if s.NumShards == 0 && s.Sample == 0 {
		s.session.Record.RanWholeSuite()
	}

	witness := startWitness(ctx)
	defer witness.close()
	jobs := s.pendingJobs()
	s.recordUnlisted()
	stopped := s.runJobs(ctx, jobs)
	if stopped == nil {
		stopped = s.runFinals(ctx)
	}
	s.dropCutShort(witness)
	leaving = s.plan.leaving
	outcome, err = s.summarize()
	s.console.Printf("results are in %s", s.Out)
	return outcome, cmp.Or(stopped, err)
}

func (s *Sweep) makePlan(ctx context.Context) error {
	if s.Candidates != "" {
		if err := s.listCandidates(ctx); err != nil {
			return err
		}
	}
	all := make([][]string, 0, len(s.input.configs)+len(s.results.Rows))
	for _, config := range s.input.configs {
		all = append(all, config.Values)
	}
	for _, row := range s.results.Rows {
		all = append(all, s.launched(row.Values))
	}
	classes, err := s.classify(ctx, all)
	if err != nil {
		return err
	}
	s.chooseItems(classes[:len(s.input.configs)])
	s.plan.classes, s.plan.earlier = classes[len(s.input.configs):], len(s.results.Rows)
	s.indexRows(nil)
	return s.checkRecipes()
}
