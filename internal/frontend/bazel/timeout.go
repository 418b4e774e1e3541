package bazel

import (
	"strconv"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/explain"
	"gpushard/internal/format/bazelrc"
)

// waitAllowance is added to each of Bazel's timeouts, in seconds. Bazel's clock runs while a test
// waits for its GPUs, so the wrapper keeps the real timeout and counts it from the lease. The
// timeout is in a test's cache key, which is why this is a constant.
const waitAllowance = explain.TimeoutAllowance

// timeoutFlag returns --test_timeout with the allowance added, or "" if the user's own value is one
// that Bazel will refuse.
func timeoutFlag(command string, options bazelrc.Options) string {
	usual := []int{60, 300, 900, 3600} // short, moderate, long, eternal
	given := []string{"-1"}
	if option, ok := options.Last("test_timeout"); ok {
		given = strings.Split(strings.TrimSuffix(option.Value, ","), ",")
	} else if command == "coverage" {
		usual = []int{300, 600, 1200, 3600}
	}
	if len(given) != 1 && len(given) != len(usual) {
		return ""
	}
	lengthened := make([]string, len(usual))
	for i := range usual {
		seconds, err := strconv.Atoi(given[i%len(given)])
		if err != nil {
			return ""
		}
		if seconds <= 0 {
			seconds = usual[i]
		}
		lengthened[i] = strconv.Itoa(min(seconds, 1<<30) + waitAllowance)
	}
	return "--test_timeout=" + strings.Join(lengthened, ",")
}

// realTimeout returns a test's own timeout, or 0 if Bazel's is the real one. It is when a
// --test_timeout comes after an rc fragment.
func (h *Handoff) realTimeout(env environ.Env) time.Duration {
	seconds, _ := strconv.Atoi(env.Get("TEST_TIMEOUT"))
	if h.Keyed.Remote || seconds <= waitAllowance {
		return 0
	}
	return time.Duration(seconds-waitAllowance) * time.Second
}
