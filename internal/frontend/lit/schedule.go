package lit

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/suite"
	"gpushard/internal/engine/worker"
)

// shard picks from names in sorted order. lit's own choice follows its timings, which differ
// between machines and change as each shard ends.
func (c *conversation) shard(m worker.Message) error {
	var asked struct {
		Names      []string
		Number, Of int
	}
	if err := m.Decode(&asked); err != nil {
		return err
	}
	members := []int{}
	c.inShard = map[string][]*suite.Test{}
	for _, t := range suite.Shard(c.Session, asked.Names, asked.Number, asked.Of) {
		name := asked.Names[t.Index]
		members, c.inShard[name] = append(members, t.Index), append(c.inShard[name], t)
	}
	return c.channel.Send("members", map[string]any{"members": members, "planned": c.Plan != nil})
}

// chooseFailed answers with the indices of the names that --gpu-rerun-failed wants.
func (c *conversation) chooseFailed(m worker.Message) error {
	var names []string
	if err := m.Decode(&names); err != nil {
		return err
	}
	// A failed case moves to another slice when its program gains or loses one, so all the slices run.
	slice, failedSlices := regexp.MustCompile(`/\d+/\d+$`), map[string][]string{}
	for _, failed := range c.Rerun.Names() {
		if program := slice.ReplaceAllString(failed, ""); program != failed {
			failedSlices[program] = append(failedSlices[program], failed)
		}
	}
	members := []int{}
	for i, name := range names {
		wanted := c.Rerun.Wants(name)
		for _, failed := range failedSlices[slice.ReplaceAllString(name, "")] {
			wanted = c.Rerun.Wants(failed) || wanted
		}
		if wanted {
			members = append(members, i)
		}
	}
	return c.channel.Send("members", members)
}

// listTests gives each selected test its name in the report.
func (c *conversation) listTests() {
	var names []string
	for i, t := range c.selection.Tests {
		if inShard := c.inShard[t.Name]; len(inShard) > 0 {
			inShard[0].Index = i
			c.tests, c.inShard[t.Name] = append(c.tests, inShard[0]), inShard[1:]
		}
		names = append(names, t.Name)
	}
	if c.inShard == nil {
		c.tests = suite.Shard(c.Session, names, 0, 0)
	}
}

// findNeeds works out what each selected test needs, and asks lit which of the demanding ones are
// unsupported. Those must not drain the pool, or fail for want of GPUs that they would never use.
func (c *conversation) findNeeds(m worker.Message) (err error) {
	if err := m.Decode(&c.selection); err != nil {
		return err
	}
	c.listTests()
	demanding := []int{}
	for _, t := range c.tests {
		own := c.selection.Tests[t.Index]
		t.Group, t.GroupLimit, t.Seconds = own.Group, own.GroupLimit, own.Seconds
		if t.Needs, t.Why, err = c.Needs(config.Subject{Name: own.Name, Tags: own.Features, Commands: own.Commands, Env: c.selection.Environments[own.Environment]}); err != nil {
			return err
		}
		if c.selection.NoExecute {
			t.Needs.Count = 0
		}
		if n := t.Needs; n.Count != 0 && (c.NoPool != nil || n.Count != 1 || n.Exclusive || n.Memory > 0 || n.Arch != c.Settings.Arch) {
			demanding = append(demanding, t.Index)
		}
	}
	// With no pool, one test that needs it settles the matter.
	return c.channel.Send("screen", map[string]any{"tests": demanding, "all_or_none": c.NoPool != nil})
}

// prepare makes the suite, and tells lit how many workers it will have.
func (c *conversation) prepare(m worker.Message) (err error) {
	var unsupported []int
	if err := m.Decode(&unsupported); err != nil {
		return err
	}
	for _, i := range unsupported {
		c.tests[i].Needs.Count, c.tests[i].Why = 0, append(c.tests[i].Why, config.Declaration{Source: "unsupported in lit"})
	}
	if !c.selection.Quiet {
		c.verbose.Store(true)
	}
	if c.selection.NoExecute {
		c.Record.KeepOutOfHistory()
	}
	if c.selection.WholeSuite && c.inShard == nil {
		c.Record.RanWholeSuite()
	}
	c.progress = c.selection.Terminal && !c.selection.Quiet && console.Width(c.stderr, c.Env) > 0
	c.suite, err = suite.New(c.Session, c.tests, suite.Options{
		Workers: c.selection.Workers, KeepOrder: c.selection.KeepOrder, MaxFailures: c.selection.MaxFailures, Draw: c.progress,
	})
	if err != nil {
		return err
	}
	if c.Flags.DryRun {
		return c.channel.Send("refused", map[string]int{"code": 0})
	}
	return c.channel.Send("ready", map[string]any{"workers": c.suite.Width(), "progress": c.progress})
}

// jobName is the name that workarounds are matched against.
func (c *conversation) jobName(t *test) string {
	if t.FirstShard != "" && slices.ContainsFunc(c.Settings.Workarounds, func(w config.Workaround) bool { return w.Matches(t.Name) || w.Matches(t.FirstShard) }) {
		return t.FirstShard
	}
	return t.Name
}

// runTests runs the suite, and then tells lit why it is over.
func (c *conversation) runTests(ctx context.Context) {
	if limit := c.selection.MaxSeconds; limit > 0 {
		defer time.AfterFunc(time.Duration(limit)*time.Second, func() { c.stop(errMaxTime) }).Stop()
	}
	stopped := c.suite.Run(ctx, c.perform)
	c.workers.Close()
	reason := ""
	if errors.As(stopped, &runner.SignalError{}) {
		reason = errInterrupted.Error()
	} else if stopped != nil {
		reason = stopped.Error()
	}
	_ = c.channel.Send("end", map[string]string{"reason": reason})
}
