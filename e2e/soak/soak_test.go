// Package soak_test puts the leases under load from real wrappers, built with the race detector, that are
// killed and stopped at random. It checks them from outside, by what the tests report and what /proc shows.
package soak_test

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

var (
	leases = flag.Int("leases", 600, "how many leases to take on each host")
	// Those start many times faster, and so meet in other orders.
	released = flag.Bool("released", false, "run the binaries as released, without the race detector")
	seed     = flag.Uint64("seed", 1, "decides each caller's size, hold and mishap")
)

const (
	callers  = 256
	vramGiB  = 64
	runCap   = 3
	patience = 5 * time.Minute
)

// testScript leaves a straggler in a new session, reports itself on a pipe that bypasses the wrapper, and ends with its input.
const testScript = `(exec 3>&-; exec setsid sleep 3600) >/dev/null 2>&1 & echo "$GPUSHARD_LEASED_GPUS $$ $!" >&3; read line; exit 0`

type mishap int

const (
	none mishap = iota
	killAnyTime
	killHolder
	stopAnyTime
	stopHolder
	mishaps
)

// caller is one wrapper and what will be done to it.
type caller struct {
	number               int
	count, slots, memory int
	capped               bool
	mishap               mishap
	// delay is when a mishap strikes, or how long a holder holds. These are workload, not synchronisation.
	delay time.Duration
}

func drawCaller(number, gpus int) caller {
	random := rand.New(rand.NewPCG(*seed, uint64(number)))
	c := caller{number: number, count: 1, slots: 1 << random.IntN(4), delay: time.Duration(random.IntN(60)) * time.Millisecond}
	switch kind := random.IntN(100); {
	case kind < 1:
		c.count, c.slots = gpus, 1
	case kind < 9:
		c.count, c.slots = 2+random.IntN(3), 1
	case kind < 35:
		c.memory = 1 + random.IntN(vramGiB)
	case kind < 40:
		c.capped = true
	}
	if random.IntN(100) < 16 {
		c.mishap = 1 + mishap(random.IntN(int(mishaps-1)))
	}
	return c
}

func (c caller) args() []string {
	args := []string{"run", fmt.Sprint("--name=caller", c.number), fmt.Sprint("--count=", c.count), fmt.Sprint("--jobs-per-gpu=", c.slots)}
	if c.memory > 0 {
		args = append(args, fmt.Sprintf("--memory=%dGiB", c.memory))
	}
	if c.capped {
		args = append(args, fmt.Sprint("--max-jobs=", runCap))
	}
	return append(args, "--", "/bin/sh", "-c", testScript)
}

type soak struct {
	binary  string
	env     environ.Env
	checker *checker
}

func TestSoak(t *testing.T) {
	for _, gpus := range []int{8, 64} {
		t.Run(fmt.Sprint(gpus, " GPUs"), func(t *testing.T) {
			dir := harness.Dir(t)
			binary := harness.RaceBinary
			if *released {
				binary = harness.Binary
			}
			// Two users need a copy that both can run, and a folder that both can write.
			harness.Run(t, dir, nil, "sh", "-c", `cp "$0" . && chmod 777 .`, binary(t, "gpushard")).Want(t, 0)
			s := soak{filepath.Join(dir, "gpushard"), environ.Env{
				"PATH=/usr/bin:/bin", "GPUSHARD_LEASE_DIR=" + dir + "/leases", fmt.Sprintf("GPUSHARD_SIMULATE=%dxgfx90a:%dGiB", gpus, vramGiB), "SOAK=" + dir,
				"GORACE=halt_on_error=1 atexit_sleep_ms=0", // a data race fails its wrapper
			}, newChecker(t, gpus)}

			var group errgroup.Group
			var next atomic.Int64
			for range callers {
				group.Go(func() error {
					for s.checker.granted() < *leases && !t.Failed() {
						c := drawCaller(int(next.Add(1)), gpus)
						if err := s.call(c); err != nil {
							return fmt.Errorf("%+v: %w", c, err)
						}
					}
					return nil
				})
			}
			if err := group.Wait(); err != nil {
				t.Errorf("seed %d: %v", *seed, err)
			}
			// Anything leaked would keep this from every GPU.
			harness.Run(t, dir, s.env, s.binary, "run", "--count=all", "--wait=30s", "--", "true").Want(t, 0)
			if tickets, _ := filepath.Glob(dir + "/leases/*.ticket"); len(tickets) > 0 {
				t.Errorf("leaked: %q", tickets)
			}
			if orphans := processesWith("SOAK=" + dir); len(orphans) > 0 {
				t.Errorf("orphans: %d", orphans)
			}
			t.Logf("%d callers got %d leases; at most %d ran at once, and a waiter saw at most %d later callers start first",
				next.Load(), s.checker.granted(), s.checker.peak, s.checker.mostOvertaken)
		})
	}
}

func (s soak) call(c caller) error {
	reports, report, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	wrapper := exec.Command(s.binary, c.args()...)
	mark := fmt.Sprint("SOAK_CALLER=", s.env.Get("SOAK"), c.number)
	wrapper.Env, wrapper.Dir, wrapper.ExtraFiles = append(environ.Env{mark}, s.env...), "/", []*os.File{report}
	if user := uint32(40001 + c.number%2); os.Geteuid() == 0 && !c.capped { // a cap is one user's
		wrapper.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	}
	input, _ := wrapper.StdinPipe()
	messages, _ := wrapper.StderrPipe()
	entry := s.checker.launch(c)
	defer s.checker.leave(entry)
	err = wrapper.Start()
	_ = report.Close()
	if err != nil {
		return err
	}
	said := make(chan string)
	go func() {
		var all strings.Builder
		for lines := bufio.NewScanner(messages); lines.Scan(); fmt.Fprintln(&all, lines.Text()) {
			if strings.Contains(lines.Text(), "waiting for") && !strings.Contains(lines.Text(), "the lock on") {
				s.checker.queued(entry)
			}
		}
		said <- all.String()
	}()

	strike := func() {
		if c.mishap == killAnyTime || c.mishap == killHolder {
			s.checker.excuse(entry)
			_ = wrapper.Process.Kill()
			return
		}
		s.checker.stopped(entry)
		_ = wrapper.Process.Signal(syscall.SIGSTOP)
		time.Sleep(c.delay)
		_ = wrapper.Process.Signal(syscall.SIGCONT)
	}
	if c.mishap == killAnyTime || c.mishap == stopAnyTime {
		// Cubed, so that strikes land both during start-up and deep in the queue.
		scale := c.delay / time.Millisecond
		defer time.AfterFunc(scale*scale*scale*20*time.Microsecond, strike).Stop()
	}

	_ = reports.SetReadDeadline(time.Now().Add(patience))
	var gpus string
	var shell, straggler int
	_, err = fmt.Fscanln(bufio.NewReader(reports), &gpus, &shell, &straggler)
	if err == nil {
		s.checker.started(entry, strings.Split(gpus, ","), shell, straggler)
		if c.mishap == killHolder || c.mishap == stopHolder {
			strike()
		}
		time.Sleep(c.delay)
	} else if os.IsTimeout(err) {
		_ = wrapper.Process.Kill()
	}
	_ = input.Close()
	messageText, waitErr := <-said, wrapper.Wait()
	switch {
	case os.IsTimeout(err):
		return fmt.Errorf("starved: %s", messageText)
	case waitErr != nil && (c.mishap == killAnyTime || c.mishap == killHolder) && wrapper.ProcessState.ExitCode() < 0:
		// What a killed wrapper's test started runs on, and must keep its lease until it is ended here.
		if straggler != 0 {
			_ = syscall.Kill(straggler, syscall.SIGKILL)
			return nil
		}
		for _, survivor := range processesWith(mark) {
			_ = syscall.Kill(survivor, syscall.SIGKILL)
		}
	case waitErr != nil || err != nil:
		return fmt.Errorf("the wrapper failed (%w, %w): %s", waitErr, err, messageText)
	case running(straggler):
		return fmt.Errorf("the straggler %d outlived its wrapper", straggler)
	}
	return nil
}
