package ctest

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"strings"
	"time"

	"gpushard/internal/config"
	"gpushard/internal/engine/suite"
)

// plan is what one ctest will run.
type plan struct {
	tree
	standIn standIn
	// tests is ctest's list. queued holds this shard's part of it, each with its Index there.
	tests   []*test
	queued  []*suite.Test
	options suite.Options
	suite   *suite.Suite
}

// complete works out this shard's tests and their needs from the tree and the list.
func (c *call) complete(p *plan) (err error) {
	if (c.options.Shards > 0 || c.Rerun != nil) && p.byNumber {
		return errors.New("ctest's -I and its own rerun select by number, and the numbers change when gpushard " +
			"chooses a shard or the last failures; select by name or label")
	}
	// A suite that is run one test at a time may rely on its order.
	p.options = suite.Options{Workers: p.jobs, KeepOrder: p.jobs == 1 || c.line.has("--schedule-random")}
	p.queued = c.shard(p.tests)
	ownTimes, slots := p.ownTimes(), slotsPerGPU(p.specFile)
	usualCost := 0.0 // unknown, which goes first
	if slices.ContainsFunc(p.tests, func(t *test) bool { return t.Cost > 0 }) {
		usualCost = 1e-3 // the project has named its long tests
	}
	for _, queued := range p.queued {
		t := p.tests[queued.Index]
		queued.Seconds = cmp.Or(t.Cost, ownTimes[t.Name], usualCost)
		subject := config.Subject{Name: t.Name, Tags: t.Labels, Env: c.Env}
		for _, entry := range t.Environment {
			name, value, _ := strings.Cut(entry, "=")
			subject.Env = subject.Env.With(name, value)
		}
		if declared := c.declaredByGroups(t.Groups, slots); declared.Set != nil {
			subject.Declared = append(subject.Declared, declared)
		}
		if queued.Needs, queued.Why, err = c.Needs(subject); err != nil {
			return err
		}
		// The shorter limit counts, so that no setting of ours passes a test that ctest would time out.
		if limit := p.timeoutOf(t); limit > 0 && t.AfterMatch == nil {
			queued.Needs.Timeout = min(limit, cmp.Or(queued.Needs.Timeout, limit))
		}
		if t.WritesSpec != "" {
			queued.Needs.Count, queued.Why = 0, append(queued.Why, config.Declaration{Source: "GENERATED_RESOURCE_SPEC_FILE"})
		}
		if t.Disabled {
			queued.Needs.Count, queued.Why = 0, append(queued.Why, config.Declaration{Source: "DISABLED"})
		}
	}
	if !p.narrowed && c.options.Shards == 0 {
		c.Record.RanWholeSuite()
	}
	return nil
}

// parallelLevel returns ctest's -j. A test counts against that once for each of its PROCESSORS.
func (p *plan) parallelLevel() int {
	width, processors := p.suite.Width(), 1
	// A GPU idles while ctest starts the next test, unless one is waiting already. ctest adds that wait
	// to the time that it shows, so this is done only for short tests, where the gap matters.
	if p.suite.UsuallyUnder(time.Second) {
		width++
	}
	for _, queued := range p.queued {
		processors = max(processors, p.tests[queued.Index].Processors)
	}
	return min(width*min(processors, 1<<20), cmp.Or(p.jobs, max(runtime.NumCPU(), width)))
}

// timeoutOf returns the time that ctest would give a test, or 0 for no limit.
func (p *plan) timeoutOf(t *test) time.Duration {
	if t.Timeout != nil && *t.Timeout >= 0 {
		return seconds(*t.Timeout)
	}
	return seconds(p.timeout)
}

func seconds(n float64) time.Duration { return time.Duration(min(n, noTimeout) * float64(time.Second)) }
