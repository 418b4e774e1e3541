package bench

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/format/metric"
	"gpushard/internal/host/proc"
)

const (
	maxBenchmarks = 10_000
	maxReportSize = 256 << 20
)

// reader takes the numbers from one run. It attaches itself to the command, and returns the
// function to call, once, when the command has ended.
type reader func(command *proc.Command) (finish func() ([]reading, error), err error)

// newReader also reports whether a run can give several numbers.
func newReader(o Options, warn func(string)) (read reader, isSuite bool, err error) {
	if o.Format == FormatGoogle {
		return readGoogleBenchmark(o.metrics()), true, nil
	}
	if len(o.Metrics) == 0 {
		return readWallTime, false, nil
	}
	patterns := make([]*metric.Pattern, len(o.Metrics))
	for i, expression := range o.Metrics {
		if patterns[i], err = metric.Compile(expression); err != nil {
			return nil, false, err
		}
	}
	return readText(patterns, warn), len(patterns) > 1 || patterns[0].Labelled(), nil
}

func readWallTime(*proc.Command) (func() ([]reading, error), error) {
	start := time.Now()
	return func() ([]reading, error) {
		return []reading{{Match: metric.Match{Value: metric.Value{Number: time.Since(start).Seconds(), Unit: metric.Seconds}}}}, nil
	}, nil
}

func readText(patterns []*metric.Pattern, warn func(string)) reader {
	return func(command *proc.Command) (func() ([]reading, error), error) {
		var readings []reading
		places := map[ID]int{}
		scanners := make([]*metric.Scanner, len(patterns))
		for i, pattern := range patterns {
			scanners[i] = pattern.NewStream(func(match metric.Match) {
				if !pattern.Labelled() || len(readings) > maxBenchmarks {
					return
				}
				found := reading{ID{pattern.String(), match.Label}, match}
				if place, repeated := places[found.ID]; repeated {
					readings[place] = found
					warn(fmt.Sprintf("--metric '%s' gives several lines of a run one name, and only the last of them counts", pattern))
				} else {
					places[found.ID], readings = len(readings), append(readings, found)
				}
			})
			command.Stdout = io.MultiWriter(command.Stdout, scanners[i])
		}
		command.Stderr = command.Stdout
		return func() ([]reading, error) {
			for i, pattern := range patterns {
				value, err := scanners[i].Value()
				switch {
				case pattern.Labelled() && slices.ContainsFunc(readings, func(r reading) bool { return r.Metric == pattern.String() }):
					continue
				case err != nil:
					return nil, err
				case scanners[i].Ambiguity() != "":
					warn(scanners[i].Ambiguity() + "; to gate each, put the name in a group (?P<name>...)")
				}
				readings = append(readings, reading{ID{Metric: pattern.String()}, metric.Match{Value: value}})
			}
			return readings, nil
		}, nil
	}
}

// readGoogleBenchmark has the library write its JSON to a pipe. What a benchmark prints then cannot
// damage it, and a script's second program cannot replace the first one's, as it would in a file.
// A command that is out of the variables' reach, or has its own --benchmark_out, is read from stdout.
func readGoogleBenchmark(fields []string) reader {
	return func(command *proc.Command) (func() ([]reading, error), error) {
		readEnd, writeEnd, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		command.Env = command.Env.With("BENCHMARK_FORMAT", "json").With("BENCHMARK_OUT_FORMAT", "json").
			With("BENCHMARK_OUT", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), writeEnd.Fd()))
		var piped, printed limitedBuffer
		command.Stdout = io.MultiWriter(command.Stdout, &printed)
		copied := make(chan error)
		go func() {
			_, err := io.Copy(&piped, readEnd)
			copied <- errors.Join(err, readEnd.Close())
		}()
		return func() ([]reading, error) {
			_ = readEnd.SetReadDeadline(time.Now().Add(5 * time.Second)) // a process that lives on may hold the pipe
			if err := errors.Join(writeEnd.Close(), <-copied); err != nil {
				return nil, err
			}
			if len(piped) == 0 {
				piped = printed
			}
			return googleReadings(piped, fields)
		}, nil
	}
}

func googleReadings(output []byte, fields []string) (readings []reading, err error) {
	if len(output) > maxReportSize {
		return nil, fmt.Errorf("its JSON is over the limit of %s", console.Size(maxReportSize))
	}
	for _, field := range fields {
		matches, err := metric.ReadGoogleBenchmark(output, field)
		if err != nil {
			return nil, err
		}
		if len(matches) == 0 {
			return nil, fmt.Errorf("no benchmark reported %q; with --format %s, --metric names a field such as cpu_time", field, FormatGoogle)
		}
		for _, match := range matches {
			readings = append(readings, reading{ID{field, match.Label}, match})
		}
	}
	return readings, nil
}

// limitedBuffer stops growing once it is over maxReportSize.
type limitedBuffer []byte

func (b *limitedBuffer) Write(data []byte) (int, error) {
	if len(*b) <= maxReportSize {
		*b = append(*b, data...)
	}
	return len(data), nil
}
