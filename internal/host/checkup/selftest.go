package checkup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"gpushard/internal/base/console"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/usage"
	"gpushard/internal/result"
)

const (
	// selfTestWait is how long a GPU's lease is waited for, unless the settings say otherwise.
	selfTestWait = 30 * time.Second
	// trialPatience allows for a first load of a runtime from a slow disk.
	trialPatience = 2 * time.Minute
	// exitPatience bounds the wait for a killed child, which a hung driver may never let go.
	exitPatience = 5 * time.Second
	trialsAtOnce = 8
	maxChildText = 400
)

// SelfTest is the trial of one GPU, beside what gpushard itself read while the trial held its memory.
type SelfTest struct {
	Index int    `json:"index"`
	ID    string `json:"id"`
	// Runtime is nil if the GPU could not be leased.
	Runtime *Trial         `json:"runtime"`
	Before  health.Reading `json:"before"`
	During  health.Reading `json:"during"`
	// Library is from AMD SMI or NVML alone.
	Library health.Reading `json:"library"`
	Usage   usage.Usage    `json:"usage"`

	leaseErr error
}

// selfTest tries each GPU of the pool under an exclusive lease, so that it disturbs no test.
func (e *examination) selfTest(ctx context.Context) {
	if e.Host.Simulated != "" || len(e.pool.Devices) == 0 {
		e.add(SelfTested, Error, "there is no real GPU in the pool to test", "correct the other findings first")
		return
	}
	meter := usage.NewMeter(e.Host)
	defer meter.Close()
	e.SelfTests = make([]SelfTest, len(e.pool.Devices))
	var trials errgroup.Group
	trials.SetLimit(trialsAtOnce)
	for i, device := range e.pool.Devices {
		trials.Go(func() error {
			e.SelfTests[i] = e.tryDevice(ctx, meter, device)
			return nil
		})
	}
	_ = trials.Wait()
	for i, device := range e.pool.Devices {
		e.judgeSelfTest(device, e.SelfTests[i])
	}
}

func (e *examination) tryDevice(ctx context.Context, meter *usage.Meter, device gpu.Device) SelfTest {
	test, devices := SelfTest{Index: device.Index, ID: device.ID}, []gpu.Device{device}
	wait := cmp.Or(e.Settings.Wait, selfTestWait)
	waiting, cancel := context.WithTimeoutCause(ctx, wait, fmt.Errorf("it was not free within %s", wait))
	defer cancel()
	request := lease.Request{Name: "gpushard doctor --self-test", Count: 1, Slots: 1, Outer: e.OuterLease}
	held, err := e.dir().Acquire(waiting, request, []lease.GPU{{ID: device.ID}}, nil)
	if err != nil {
		test.leaseErr = err
		return test
	}
	// A child that outlives its kill keeps the lease.
	defer held.Abandon()

	test.Before = health.Read(e.Host, devices)[0]
	watch := meter.Begin(devices, true)
	trial, err := e.startTrial(ctx, device, held.File(), func(pid int) {
		watch.Follow(pid, usage.Command)
		test.Usage = watch.End()
		test.During, test.Library = health.Read(e.Host, devices)[0], health.ReadLibraries(e.Host, devices)[0]
	})
	if test.Runtime = &trial; err != nil {
		trial.Error = err.Error()
	}
	return test
}

// startTrial runs the child, and calls measure while that holds its memory.
func (e *examination) startTrial(ctx context.Context, device gpu.Device, held *os.File, measure func(pid int)) (trial Trial, err error) {
	reports, reportEnd, err := os.Pipe()
	if err != nil {
		return trial, err
	}
	defer reports.Close()
	args := []string{"doctor", "--" + TrialFlag, string(device.Vendor)}
	for _, library := range runtimeLibraries(e.Host, device.Vendor) {
		args = append(args, "--"+TrialFlag, library)
	}
	child, said := exec.CommandContext(ctx, "/proc/self/exe", args...), result.NewCapture(maxChildText)
	child.Env, child.ExtraFiles = e.Host.Pin(e.Env, []gpu.Device{device}), []*os.File{reportEnd, held}
	child.Stdout, child.Stderr = said, said
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // or a hung one would keep its lease
	stdin, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if _ = reportEnd.Close(); err != nil {
		return trial, err
	}
	_ = reports.SetReadDeadline(time.Now().Add(trialPatience))
	if err = json.NewDecoder(reports).Decode(&trial); err == nil {
		measure(child.Process.Pid)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the runtime did not answer in %s", trialPatience)
		_ = child.Process.Kill()
	}
	_ = stdin.Close()

	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	select {
	case status := <-exited:
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("the runtime ended the process (%w): %s", status, strings.TrimSpace(console.Printable(said.String())))
		}
	case <-time.After(exitPatience):
		_ = child.Process.Kill()
	}
	return trial, err
}
