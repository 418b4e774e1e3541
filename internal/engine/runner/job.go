package runner

import (
	"context"
	"io"
	"os"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/host/usage"
	"gpushard/internal/result"
)

// Job is one test.
type Job struct {
	// Name is what workarounds match and reports show.
	Name  string
	Env   environ.Env
	Needs config.Needs
	// Tags are what workarounds select by, besides the name.
	Tags []string
	// Args is the test's command, if the runner can know it. A workaround may edit its case filter.
	Args []string
	// Dir is where that command runs, if not in this process's folder.
	Dir string
	// Execute runs one attempt and ends it when ctx ends.
	Execute func(ctx context.Context, attempt Attempt) Verdict
	// Usual is how long the test has taken before, and 0 when that is unknown.
	Usual time.Duration
	// Seat, if set, keeps the lease after the job, for a process that goes on to run others.
	Seat *Seat
	// Groups, unless nil, takes the place of workaround.Plan, and the front end announces its workarounds.
	Groups []workaround.Group
	// Earlier holds the attempts of a Run that the front end has put off repeating until now.
	Earlier []result.Attempt

	// JUnit is where the test's framework writes XML. Each attempt starts without that file.
	JUnit string
	// Timed holds the NUMA node of the job's GPUs shared, which excludes HoldNode.
	Timed bool
	// DoubtSkip has a test that skips whole tried with the whole pool, whatever reason it gives.
	DoubtSkip bool
	// Quiet leaves out the message about waiting, for front ends whose jobs wait as a matter of course.
	Quiet bool
	// Waiting, if set, is called once an attempt's request has its place in the queue and must wait
	// there, and perhaps again during that wait. A request that is granted at once goes to Execute.
	Waiting func()
	// Repeatable, if set, is asked before a retry whether the command can be run again.
	Repeatable func() bool
	// Deadline, if set, ends waiting and retries. It does not cut a first attempt short.
	Deadline time.Time
	// StopStarting, if set, ends waiting and retries when it is done, and leaves a running attempt alone.
	StopStarting context.Context
}

// Attempt is what Execute is given for one execution.
type Attempt struct {
	// Env and Args are the job's, with the lease and the workarounds applied.
	Env  environ.Env
	Args []string
	// Devices is empty and Lease nil when the job needs no GPU.
	Devices []gpu.Device
	// Lease keeps the GPUs from being handed on for as long as any process has it open.
	Lease *os.File
	// CPUs is set when the job asked for NUMA binding.
	CPUs []int
	// Output must be given what the test prints, to be judged and recorded. ErrOutput takes
	// stderr when that is a separate stream.
	Output, ErrOutput io.Writer
	// Unkept takes output that is to be searched for skips, and left out of the record.
	Unkept io.Writer
	// Group names the cases that run when a workaround split the test.
	Group string
	// RanNoCase reports, from the output of an attempt that has ended, whether its group was empty.
	RanNoCase func(output string) bool
	// Retry counts the earlier attempts at the same cases.
	Retry int
	// BeforeStop is for proc.Command. At a timeout it records what the test's processes were doing.
	BeforeStop func(root int)
	// Follow measures the processes below root. Command calls it.
	Follow func(root int, tree usage.Tree)
}

// Place says where the attempt runs, as in "on GPU 3".
func (a Attempt) Place() string {
	if len(a.Devices) == 0 {
		return "on the CPU"
	}
	return "on GPU " + gpu.Indices(a.Devices)
}

// Command returns the attempt as a supervised command whose output is recorded and nothing more.
func (a Attempt) Command() proc.Command {
	return proc.Command{
		Args: a.Args, Env: a.Env, Hold: a.Lease, CPUs: a.CPUs, Stdout: a.Output, Stderr: a.Output,
		Supervised: true, BeforeStop: a.BeforeStop,
		Started: func(root int) {
			if a.Follow != nil { // a tenant starts outside any attempt
				a.Follow(root, usage.Command)
			}
		},
	}
}
