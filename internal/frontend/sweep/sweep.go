package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/suite"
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
	witness *suite.Witness
	// written has, for each row of this run, the name of the test that gave it.
	written map[int]string
	// earlier counts the configurations that needed no run, and failures this run's.
	earlier, failures int
	deadDrivers       map[space.Key]bool

	ambiguityWarning, unitWarning, signWarning sync.Once
}

// Run does what the results file lacks, and returns the exit code. With no outcome, nothing ran.
func Run(run *session.Session, options Options, stdin io.Reader) (outcome *Outcome, code int, err error) {
	s := &Sweep{
		Options: options, session: run, console: run.Console, secrets: secret.ValuesIn(run.Env), shell: "sh",
		written: map[int]string{}, deadDrivers: map[space.Key]bool{},
	}
	if err = s.prepare(stdin); err == nil && run.Flags.DryRun {
		if err = s.list(run.Context); err == nil {
			return nil, 0, nil
		}
	} else if err == nil {
		outcome, err = s.execute(run.Context)
	}
	switch {
	case run.Signal() != 0:
		return outcome, result.ExitFindings, errors.New("interrupted; run the same command again to resume")
	case outcome == nil:
		return nil, result.ExitBadInput, err
	case outcome.failed:
		rerun := slices.DeleteFunc(slices.Clone(run.Command), func(word string) bool { return word == "--retry-failed" })
		run.Record.Update(func(r *result.Run) { r.Rerun = append(rerun, "--retry-failed") })
		return outcome, result.ExitFindings, err
	case err != nil:
		return outcome, result.ExitFindings, err
	}
	return outcome, 0, nil
}

func (s *Sweep) execute(ctx context.Context) (outcome *Outcome, err error) {
	if s.results, err = ledger.Open(s.Out, s.input.columns.Names); err != nil {
		return nil, err
	}
	var leaving map[int]bool // nothing leaves a file that the sweep refused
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
	s.session.CannotApply("a sweep never reruns with the whole pool", "no-widen=false")
	if s.timed() {
		s.session.CannotApply("a timed run has its GPUs to itself", "jobs-per-gpu", "exclusive=false")
	}

	s.witness = suite.StartWitness(s.session)
	jobs := s.pendingJobs()
	s.recordUnlisted()
	stopped := s.runJobs(ctx, jobs)
	if stopped == nil {
		stopped = s.runFinals(ctx)
	}
	if cutShort := s.witness.Close(); len(cutShort) > 0 {
		s.indexRows(cutShort)
	}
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

// list is a dry run. It shows every configuration, and leaves the results file alone.
func (s *Sweep) list(ctx context.Context) (err error) {
	if s.workDir, err = os.MkdirTemp("", "gpushard-sweep-"); err != nil {
		return err
	}
	defer removeTree(s.workDir)
	defer s.supervisors.Close()
	s.results = &ledger.File{}
	if err := s.makePlan(ctx); err != nil {
		return err
	}
	if len(s.unlisted) > 0 {
		return fmt.Errorf("%.200s: %w", s.input.name(s.unlisted[0].values), s.unlisted[0].reason)
	}
	return s.runJobs(ctx, s.pendingJobs())
}
