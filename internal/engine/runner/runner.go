// Package runner is the one path that Bazel tests, lit tests, sweeps and benchmarks share:
// lease, run, judge, perhaps retry, record.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/proc"
	"gpushard/internal/host/usage"
)

const maxDefaultJobsPerGPU = 8

// Options says what a runner works with.
type Options struct {
	Settings config.Settings
	// Env is the caller's own environment, with its masks and the lease that it runs inside.
	Env     environ.Env
	Console *console.Console
	// Pool, if set, takes the place of discovery. A pool with no device serves tests that need none.
	Pool *gpu.Pool
	// Discover, if set, takes the place of gpu.Discover.
	Discover func(env environ.Env, simulate string) (gpu.Host, error)
	// RunID names the run that --max-jobs caps. Without one, the cap is shared by all of the
	// user's callers that ask for the same cap.
	RunID string
	// LeaseToken, if set, is the front end's lease.Dir.Token.
	LeaseToken string
	// MeasureOne measures the one test of a process that ends with it.
	MeasureOne bool
}

// Runner runs tests on one pool. It is safe for concurrent use.
type Runner struct {
	// AdjustEnv gives each test's environment. It may be replaced before the first test.
	AdjustEnv func(environ.Env) environ.Env

	settings config.Settings
	console  *console.Console
	pool     gpu.Pool
	leases   lease.Dir
	monitor  health.Monitor
	patterns health.Patterns
	// meter is nil in a run that measures nothing.
	meter *usage.Meter
	runID string
	outer outerLease
	// leasesAbove gives the leases that this process's ancestors were started in.
	leasesAbove func() []string
}

// Open finds the pool, and says aloud what the user should know of it.
func Open(options Options) (*Runner, error) {
	settings := options.Settings
	r := &Runner{
		AdjustEnv: func(env environ.Env) environ.Env { return env },
		settings:  settings,
		console:   options.Console,
		leases:    lease.Dir{Path: settings.LeaseDir, Notify: func(message string) { options.Console.Printf("%s", message) }},
		runID:     cmp.Or(options.RunID, fmt.Sprintf("user %d, cap %d", os.Geteuid(), settings.MaxJobs)),
	}
	r.leasesAbove = sync.OnceValue(func() []string { return proc.AncestorValues(config.LeaseVariable) })
	var err error
	if r.patterns, err = health.CompilePatterns(settings.Patterns); err != nil {
		return nil, err
	}
	if options.Pool != nil {
		r.pool = *options.Pool
	} else if r.pool, err = discover(options); err != nil {
		return nil, err
	}
	r.outer, r.pool.Devices = enterOuterLease(options.Env, r.pool.Devices)
	r.pool = r.pool.First(settings.GPULimit)
	if options.LeaseToken != "" && len(r.pool.Devices) > 0 {
		if err := r.leases.CheckToken(options.LeaseToken); err != nil {
			return nil, err
		}
	}
	if options.MeasureOne {
		r.meter = usage.NewMeter(r.pool.Host)
		r.meter.OneTest = true
	}
	r.monitor = health.Monitor{
		Host: r.pool.Host, Leases: r.leases, Console: r.console,
		Check: settings.HealthCheck, QuarantineFor: cmp.Or(settings.QuarantineFor, config.Defaults().QuarantineFor),
	}
	return r, nil
}

func discover(options Options) (gpu.Pool, error) {
	settings, env, find := options.Settings, options.Env, options.Discover
	if find == nil {
		find = gpu.Discover
	}
	host, err := find(env, settings.Simulate)
	if err != nil {
		return gpu.Pool{}, err
	}
	pool, err := gpu.SelectPool(host, env, settings.GPUs, settings.Arch)
	for _, note := range pool.Notes {
		options.Console.Printf("%s", settings.Spelling.Respell(note))
	}
	return pool, err
}

// Check fails at once if a test with the default needs could never run, or the lease directory
// is unusable. A front end calls it before it starts anything.
func (r *Runner) Check() error {
	if _, err := r.claimFor("a test", r.settings.Needs); err != nil {
		return err
	}
	return r.leases.Check()
}

// Pool returns the GPUs that tests can lease.
func (r *Runner) Pool() gpu.Pool { return r.pool }

// Leases returns the lease directory.
func (r *Runner) Leases() lease.Dir { return r.leases }

// JobsPerGPU returns how many tests with the default needs share a GPU's slots.
func (r *Runner) JobsPerGPU() int {
	cpus := min(runtime.NumCPU(), runtime.GOMAXPROCS(0)) // the second heeds a container's quota
	return cmp.Or(r.settings.JobsPerGPU, min(max(cpus/max(len(r.pool.Devices), 1), 1), maxDefaultJobsPerGPU))
}

// Slots returns how many one-GPU tests this run can have running at once.
func (r *Runner) Slots() int {
	slots := len(r.pool.Devices) * r.JobsPerGPU()
	return min(slots, cmp.Or(r.settings.MaxJobs, slots))
}

// HoldNode waits until no timed job runs on a NUMA node, and keeps them off it until the lease is released.
func (r *Runner) HoldNode(ctx context.Context, name string, node int) (*lease.Lease, error) {
	return r.leases.Acquire(ctx, lease.Request{Name: name, NodeHold: lease.NodeAlone, Node: node, Outer: r.outer.id}, nil, nil)
}

func (r *Runner) devices(ids []string) []gpu.Device {
	return slices.DeleteFunc(slices.Clone(r.pool.Devices), func(d gpu.Device) bool { return !slices.Contains(ids, d.ID) })
}
