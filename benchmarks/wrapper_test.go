// Package benchmarks measures gpushard beside what its users run today. scripts/benchmark runs it.
package benchmarks

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

// wrapperRace runs two wrappers in turn, and prints the microseconds that each took. It is a
// script so that entering the simulated host is paid for once.
const wrapperRace = `
for i in $(seq "$1"); do
  a=$EPOCHREALTIME; gpushard run -- /bin/true || exit
  b=$EPOCHREALTIME; "$2" /bin/true || exit
  c=$EPOCHREALTIME; echo $((${b/./} - ${a/./})) $((${c/./} - ${b/./}))
done`

func flockSlots(b *testing.B) string {
	return filepath.Join(harness.Root(b), "benchmarks", "testdata", "flock-slots")
}

// BenchmarkWrapperCost is the median cost of wrapping a test that does nothing, on a host of 8 GPUs
// with 8 slots each. Ours includes discovery from sysfs and writing the JUnit file.
func BenchmarkWrapperCost(b *testing.B) {
	for _, held := range []int{0, 63} {
		b.Run(fmt.Sprintf("held=%d", held), func(b *testing.B) {
			host, dir := amdhost.Start(b, amdhost.TwoHives()), harness.Dir(b)
			env := withUnpackedWrapper(b).Without("GPUSHARD_LEASE_DIR").With("LC_ALL", "C").With("GPUSHARD_JOBS_PER_GPU", "8").
				With("GPUS", "8").With("SLOTS", "8").With("LOCKS", "/dev/shm/locks")
			for range held {
				wrapperHold(b, dir, env, host.Argv(dir, "gpushard", "run", "--"))
				wrapperHold(b, dir, env, host.Argv(dir, flockSlots(b)))
			}
			for b.Loop() {
				var ours, theirs []float64
				race := host.Run(b, dir, env.With("XML_OUTPUT_FILE", "/dev/shm/test.xml"), "bash", "-c", wrapperRace, "race", "200", flockSlots(b))
				for line := range strings.Lines(race.Want(b, 0).Stdout) {
					var our, their float64
					if _, err := fmt.Sscan(line, &our, &their); err != nil {
						b.Fatal(err)
					}
					ours, theirs = append(ours, our/1000), append(theirs, their/1000)
				}
				b.ReportMetric(median(ours), "gpushard-ms")
				b.ReportMetric(median(theirs), "flock-slots-ms")
				b.ReportMetric(median(ours)/median(theirs), "ratio")
			}
		})
	}
}

// withUnpackedWrapper installs gpushard as a release is installed, and puts it first on PATH. tar's
// small writes leave it in small pages of the kernel's cache, from which it starts most slowly.
func withUnpackedWrapper(b *testing.B) environ.Env {
	dir, env := harness.Dir(b), harness.Env(b)
	harness.Run(b, dir, env, "sh", "-c", `tar -C "$0" -c gpushard | tar -x`, filepath.Dir(harness.Binary(b, "gpushard"))).Want(b, 0)
	return env.With("PATH", dir+":"+env.Get("PATH"))
}

// wrapperHold takes a slot until the benchmark ends.
func wrapperHold(b *testing.B, dir string, env environ.Env, wrapper []string) {
	harness.Hold(b, harness.Command(b, dir, env, append(wrapper, "sh", "-c", "echo; exec cat")...))
}

// BenchmarkWrapperOutput is the wrapper's peak memory while a failing test prints 1 GB, and its
// time beside a plain pipe's.
func BenchmarkWrapperOutput(b *testing.B) {
	const test = `yes "[ RUN      ] a test that will not stop talking about its GPU" | head -c 1000000000; exit 1`
	dir, env := harness.Dir(b), withUnpackedWrapper(b).With("GPUSHARD_SIMULATE", "1xgfx942").With("TEST", test)
	for b.Loop() {
		piped, plain := measure(b, dir, env, "sh", "-c", `sh -c "$TEST" | cat >/dev/null`)
		plain.Want(b, 0)
		wrapped, failed := measure(b, dir, env, "sh", "-c", `exec gpushard run --junit test.xml -- sh -c "$TEST" >/dev/null`)
		failed.Want(b, 1)
		b.ReportMetric(wrapped.megabytes, "peak-MB")
		b.ReportMetric(wrapped.seconds, "gpushard-s")
		b.ReportMetric(wrapped.seconds/piped.seconds, "time-over-pipe")
	}
}
