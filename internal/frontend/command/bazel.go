package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

const (
	// margin is kept back from Bazel's timeout, whose clock starts before ours, to report in.
	margin = 2 * time.Second
	// attemptFolder prefixes the folders that keep the undeclared outputs of retried attempts.
	attemptFolder = "gpushard-attempt-"
)

// bazelVariable returns one of Bazel's variables, unless it is addressed to an outer wrapper.
func (t *Test) bazelVariable(name string) string {
	if t.Env.Has(runner.WrappedVariable) {
		return ""
	}
	return t.Env.Get(name)
}

func (t *Test) timeout() time.Duration {
	seconds, _ := strconv.Atoi(t.bazelVariable("TEST_TIMEOUT"))
	return time.Duration(seconds) * time.Second
}

func (t *Test) deadline() time.Time {
	if !t.UnderBazel || t.timeout() <= 0 {
		return time.Time{}
	}
	return t.began.Add(t.timeout() - min(margin, t.timeout()/4))
}

// nearTimeout tells a timeout from a cancelled build, for both of which Bazel sends SIGTERM.
func (t *Test) nearTimeout() bool {
	return t.timeout() > 0 && time.Since(t.began) > t.timeout()-margin
}

func (t *Test) reportInfrastructureFailure(reason string) {
	if path := t.bazelVariable("TEST_INFRASTRUCTURE_FAILURE_FILE"); path != "" {
		if err := os.WriteFile(path, []byte("gpushard\n"+console.Printable(reason)+"\n"), 0o666); err != nil {
			t.Console.Warnf("%v", err)
		}
	}
}

// acceptSharding is for a test that a trial leaves out, which Bazel would otherwise fail for ignoring its shards.
func (t *Test) acceptSharding() {
	if path := t.bazelVariable("TEST_SHARD_STATUS_FILE"); path != "" {
		if err := os.WriteFile(path, nil, 0o666); err != nil {
			t.Console.Warnf("%v", err)
		}
	}
}

// setAsideResults lets a retry start without what the attempt before it left.
func (t *Test) setAsideResults(attempt runner.Attempt) {
	if attempt.Retry == 0 {
		return
	}
	for _, name := range []string{"TEST_PREMATURE_EXIT_FILE", "TEST_INFRASTRUCTURE_FAILURE_FILE", "TEST_WARNINGS_OUTPUT_FILE"} {
		_ = os.Remove(t.bazelVariable(name)) // most are absent
	}
	outputs := t.bazelVariable("TEST_UNDECLARED_OUTPUTS_DIR")
	entries, _ := os.ReadDir(outputs)
	t.setAside++
	kept := filepath.Join(outputs, fmt.Sprint(attemptFolder, t.setAside))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), attemptFolder) {
			continue
		}
		err := os.MkdirAll(kept, 0o777)
		if err == nil {
			err = os.Rename(filepath.Join(outputs, entry.Name()), filepath.Join(kept, entry.Name()))
		}
		if err != nil {
			t.Console.Warnf("%v", err)
		}
	}
}

// heedPrematureExit fails a group that exited 0 half way. Bazel would miss it, since the next
// group's framework removes the file that says so.
func (t *Test) heedPrematureExit(attempt runner.Attempt, outcome proc.Outcome) runner.Verdict {
	if attempt.Group == "" || outcome != (proc.Outcome{}) {
		return runner.Verdict{Outcome: outcome}
	}
	if _, err := os.Stat(t.bazelVariable("TEST_PREMATURE_EXIT_FILE")); err == nil {
		t.Console.Printf("the test exited before its framework had finished")
		return runner.Verdict{Status: result.Failed, Message: "exited before its framework had finished"}
	}
	return runner.Verdict{}
}
