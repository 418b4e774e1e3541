package pytest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/suite"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/engine/worker"
	"gpushard/internal/result"
)

// ownMarker is the one whose needs are demands. Other projects' markers only say what a test can use.
const ownMarker = "gpushard"

// item is what gpushard_hooks/pytest/listing.py says of one.
type item struct {
	Name    string
	Markers []string
	Needs   []struct{ Marker, Key, Value string }
	// Together names the items that one worker must run. Family names those that share Fixtures.
	Together, Family string
	Fixtures         []string
	// Skipped is the reason, if the controller's collection marks it so. SetsUp says that it goes to
	// a worker even so, for a fixture that no other item would set up.
	Skipped string
	SetsUp  bool `json:"sets_up"`
	Xfail   bool
}

type plan struct {
	Items       []item
	Errors      []struct{ Name, Text string }
	MaxFailures int  `json:"max_failures"`
	KeepOrder   bool `json:"keep_order"`
	WholeSuite  bool `json:"whole_suite"`
	// Gated says that pytest fails on low coverage, which a rerun of only some items would have.
	Gated bool
}

// members answers a plan. The controller skips the Skipped itself, which takes no worker.
type members struct {
	Members []int `json:"members"`
	Skipped []int `json:"skipped"`
	Run     bool  `json:"run"`
	Workers int   `json:"workers"`
	// Narrows says that a worker may see fewer GPUs than the controller, and so collect other parameters.
	Narrows bool `json:"narrows"`
}

func (c *conversation) plan(m worker.Message) (err error) {
	var p plan
	if err := m.Decode(&p); err != nil {
		return err
	}
	c.items, c.collectionTime, c.names = p.Items, time.Since(c.began), map[int]string{}
	var names, together []string
	for _, it := range p.Items {
		names, together = append(names, it.Name), append(together, it.Together)
	}
	answer := members{Members: []int{}, Skipped: []int{}, Run: !c.Flags.DryRun}
	var tests []*suite.Test
	wanted := c.chooser()
	for _, t := range suite.ShardTogether(c.Session, names, together, c.shard, c.shards) {
		it, onTrial := p.Items[t.Index], false
		if !wanted(it.Name) && !p.Gated {
			continue
		}
		if t.Workarounds, onTrial = workaround.ForItem(c.Settings, it.Name, it.Markers); !onTrial {
			c.Record.Add(result.Test{Name: t.Name, Status: result.Skipped, Message: "not affected by the workaround on trial"})
			continue
		}
		t.Family, c.names[t.Index], answer.Members = it.Family, t.Name, append(answer.Members, t.Index)
		if t.Needs, t.Why, err = c.Needs(config.Subject{Name: it.Name, Tags: it.Markers, Declared: c.declarations(it), Env: c.env}); err != nil {
			return err
		}
		t.Needs.JobsPerGPU = cmp.Or(t.Needs.JobsPerGPU, c.Runner.WorkersPerGPU())
		if it.SetsUp && c.NoPool != nil {
			t.Needs.Count = 0
		}
		switch {
		case it.Skipped == "" || it.SetsUp:
			tests = append(tests, t)
		case c.Flags.DryRun:
			t.Needs, t.Why = config.Needs{}, []config.Declaration{{Source: "marked as skipped"}}
			tests = append(tests, t)
		default:
			answer.Skipped = append(answer.Skipped, t.Index)
			c.Record.Add(result.Test{Name: t.Name, Status: result.Skipped, Message: it.Skipped})
		}
	}
	for _, failure := range p.Errors {
		c.recordStrayFailure(failure.Name+uncollected, failure.Text)
	}
	c.Record.Update(func(run *result.Run) { run.JobsPerGPU = c.Runner.WorkersPerGPU() })
	if p.WholeSuite && c.shards == 0 {
		c.Record.RanWholeSuite()
	}
	if c.suite, err = suite.New(c.Session, tests, suite.Options{Workers: c.crew.Workers, KeepOrder: p.KeepOrder, MaxFailures: p.MaxFailures}); err != nil {
		return err
	}
	c.groups = groupsOf(tests)
	close(c.planned)
	answer.Workers = c.suite.Width()
	answer.Narrows = len(c.Runner.Pool().Devices) > 1 || slices.ContainsFunc(tests, func(t *suite.Test) bool { return t.Needs.Count == 0 })
	return c.channel.Send("members", answer)
}

// declarations turns an item's markers into needs. One that asks for more than the pool has gets
// all there is, as it would in a plain run.
func (c *conversation) declarations(it item) (all []config.Declaration) {
	devices := c.Runner.Pool().Devices
	for _, need := range it.Needs {
		set := map[string]string{need.Key: need.Value}
		if number, err := strconv.ParseUint(need.Value, 10, 64); err == nil && need.Marker != ownMarker && len(devices) > 0 {
			switch {
			case need.Key == "count" && number > uint64(len(devices)):
				set = map[string]string{"count": "all"}
			case need.Key == "memory" && number > devices[0].VRAM:
				set = map[string]string{"exclusive": "true"}
			}
		}
		all = append(all, config.Declaration{Source: "marker " + need.Marker, Set: set})
	}
	return all
}

// recordStrayFailure records an error that pytest counts, but which is not the verdict on an item.
func (c *conversation) recordStrayFailure(name, text string) {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	raised := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "E  ") })
	message := fmt.Sprintf("%.500s", console.Printable(strings.TrimSpace(strings.TrimPrefix(lines[max(raised, 0)], "E  "))))
	now := time.Now()
	c.Record.Add(result.Test{Name: c.Record.Unique(name), Status: result.Failed, Extra: true, Attempts: []result.Attempt{{
		Status: result.Failed, Cause: result.CauseTest, Message: cmp.Or(message, "failed"), ExitCode: 1,
		Output: result.CutMiddle(text, maxOutput), Queued: now, Start: now, End: now,
	}}})
}
