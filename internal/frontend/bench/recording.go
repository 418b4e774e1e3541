package bench

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
)

func (b *bench) key(id ID) baselineKey { return baselineKey{b.Name, b.result.Hardware, id} }

// loadBaseline finds the entries for each metric. Only an update can do without.
func (b *bench) loadBaseline() error {
	if b.Baseline == "" {
		return nil
	}
	file, err := readBaselines(b.Baseline)
	if err != nil {
		return err
	}
	for _, expression := range b.metrics() {
		entries, err := file.find(b.Baseline, b.key(ID{Metric: expression}))
		if err != nil && !b.Update {
			return err
		}
		if len(entries) > 0 && b.Name == "" && entries[0].Command != "" && entries[0].Command != b.commandText() {
			b.warn(fmt.Sprintf("the baseline in %s was recorded from another command, %.200q; give each benchmark that shares the file its own --name",
				b.Baseline, entries[0].Command))
		}
		b.recorded = append(b.recorded, entries...)
	}
	if b.Update {
		return makeWritable(filepath.Dir(b.Baseline))
	}
	return nil
}

// saveBaseline records the benchmarks that were steady, unless one had an error. A noisy one keeps
// the entry that it had, and one that the command no longer reports loses it.
func (b *bench) saveBaseline(g *gate) error {
	var entries []baseline
	for _, measured := range g.benchmarks {
		if measured.Verdict == Pass {
			entries = append(entries, baseline{b.key(measured.ID), b.commandText(), measured.Unit, true, time.Now().UTC().Truncate(time.Second), measured.candidate.samples})
		}
	}
	if entries == nil || slices.ContainsFunc(g.benchmarks, func(measured *Benchmark) bool { return measured.Verdict == Errored }) {
		if b.result.isSuite {
			b.warn("no baseline was recorded")
		}
		return nil
	}
	var outdated []baselineKey
	for _, entry := range b.recorded {
		if g.byID[entry.ID] == nil {
			outdated = append(outdated, entry.baselineKey)
		}
	}
	if outdated != nil {
		b.warn(fmt.Sprintf("removing from the baseline %s that the command no longer reports, such as %.200q", console.Count(len(outdated), "benchmark"), outdated[0].Benchmark))
	}
	return updateBaseline(b.Baseline, entries, outdated...)
}

func makeWritable(dir string) error {
	err := os.MkdirAll(dir, 0o777)
	if err = cmp.Or(err, unix.Access(dir, unix.W_OK)); err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	return nil
}
