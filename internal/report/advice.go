package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gpushard/internal/base/console"
)

// Advice is a change that would shorten the run.
type Advice struct {
	Kind string `json:"kind"`
	// Seconds is the most that the change could save, estimated from this run's times alone.
	Seconds float64 `json:"seconds"`
	Message string  `json:"message"`
	Test    string  `json:"test,omitempty"`
}

// load is how the attempts that ran on GPUs filled them. Times are in seconds.
type load struct {
	span          span // from the first start to the last end
	gpus          float64
	attempts      int
	work          float64 // time that a whole GPU would need, by each attempt's share
	whole         float64 // the part of work that more slots would not speed up, as it took whole GPUs
	wasted        float64 // the part of work that was retried
	retries       int
	waited        float64
	longest, last timed
	lastEnd       map[place]time.Time
	memory        gpuMemory
}

type timed struct {
	test string
	span span
}

func (t timed) seconds() float64 { return t.span.length().Seconds() }

func measureLoad(s Summary) load {
	l := load{gpus: float64(len(s.GPUs)), lastEnd: map[place]time.Time{}, memory: measureMemory(s)}
	for _, test := range s.Tests {
		attempts := attemptsOfThisRun(test)
		for i, attempt := range attempts {
			this := timed{test.Name, span{attempt.Start, attempt.End}}
			if len(attempt.GPUs) == 0 || attempt.OffGPU() || this.seconds() == 0 {
				continue
			}
			work := this.seconds() * float64(len(attempt.GPUs)) * cmp.Or(attempt.Share, 1/float64(max(1, s.JobsPerGPU)))
			l.attempts++
			l.work += work
			if attempt.Share >= 1 && (s.JobsPerGPU > 1 || len(attempt.GPUs) > 1) {
				l.whole += work
			}
			l.waited += span{attempt.Queued, attempt.Start}.length().Seconds()
			l.span = span{earlier(l.span.start, attempt.Start), later(l.span.end, attempt.End)}
			if attempt.Status.IsFailure() && i+1 < len(attempts) && attempts[i+1].Group == attempt.Group {
				l.retries++
				l.wasted += work
			}
			for _, gpu := range attempt.GPUs {
				l.lastEnd[placeOf(gpu)] = later(l.lastEnd[placeOf(gpu)], attempt.End)
			}
			if this.seconds() > l.longest.seconds() {
				l.longest = this
			}
			if attempt.End.After(l.last.span.end) {
				l.last = this
			}
		}
	}
	return l
}

// advise leaves out what would save under a twentieth of the run, or under half a second.
func advise(s Summary) []Advice {
	advice := []Advice{}
	if l := measureLoad(s); l.attempts > 0 {
		advice = append(advice, adviseOnSchedule(s, l)...)
		advice = append(advice, adviseOnLosses(s, l)...)
		advice = append(advice, l.memory.advise(l)...)
	}
	advice = slices.DeleteFunc(advice, func(a Advice) bool { return a.Seconds < max(0.5, s.Totals.WallSeconds/20) })
	for i := range advice {
		advice[i].Seconds = math.Round(advice[i].Seconds*10) / 10
	}
	slices.SortStableFunc(advice, func(a, b Advice) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return advice
}

func adviseOnSchedule(s Summary, l load) (advice []Advice) {
	length := l.span.length().Seconds()
	packed := l.work / l.gpus // the length with no slot ever empty
	floor := max(packed, l.longest.seconds())
	delay := l.last.span.start.Sub(l.span.start).Seconds()
	held, fitsDouble := l.memory.room(s)
	memoryWasFull := held != "" && !fitsDouble
	switch {
	case l.attempts == 1:
	case l.longest.seconds() >= 0.9*length:
		advice = append(advice, Advice{"long-test", length - max(packed, length/2), fmt.Sprintf(
			"%s ran for %s, nearly the whole run. Split it in two or more.", l.longest.test, formatSeconds(l.longest.seconds()),
		), l.longest.test})
	case packed < 0.85*length && l.last.seconds() >= 0.2*length && l.last.seconds() >= 2*l.typical(s):
		advice = append(advice, Advice{"late-test", min(delay, length-floor, l.last.seconds()), fmt.Sprintf(
			"%s takes %s but started %s after the first test, and ended last. Start it first, or split it.",
			l.last.test, formatSeconds(l.last.seconds()), formatSeconds(delay),
		), l.last.test})
	case packed < 0.5*length && memoryWasFull: // the slots were empty for a good reason
	case packed < 0.5*length:
		advice = append(advice, Advice{Kind: "idle-slots", Seconds: length - floor, Message: fmt.Sprintf(
			"Slots stood empty %.0f%% of the time. Look for %s.", 100*(1-packed/length), idleCauses(s),
		)})
	}
	if packed >= 0.6*length && float64(l.attempts) > l.gpus*float64(s.JobsPerGPU) {
		if remedy := moreSlots(s, l); remedy != "" {
			advice = append(advice, Advice{Kind: "few-slots", Seconds: packed - max(packed/2, l.longest.seconds()), Message: fmt.Sprintf(
				"Slots were taken %.0f%% of the time%s", 100*min(1, packed/length), remedy,
			)})
		}
	}
	return advice
}

func idleCauses(s Summary) string {
	switch {
	case s.Merge != nil:
		return "shards that started late or ended early; each shard's own report has its advice"
	case s.Tool == "lit":
		return "a low -j or --gpu-max-jobs, a parallelism group, or other users of these GPUs"
	case s.Tool == "sweep":
		return "too few --compile-jobs, a slow --verify, a low --max-jobs, or other users of these GPUs"
	}
	return "a low --max-jobs, a build that feeds tests slowly, or other users of these GPUs"
}

// moreSlots ends a sentence about full slots. It advises more GPUs only if tests waited for one.
func moreSlots(s Summary, l load) string {
	flag := "--jobs-per-gpu"
	if s.Tool == "lit" {
		flag = "--gpu-jobs"
	}
	waits, orAdd := ".", "."
	waited := l.waited >= l.span.length().Seconds()/20
	if waited {
		waits, orAdd = fmt.Sprintf(", and tests waited %s for them in all.", formatSeconds(l.waited)), "; or add GPUs."
	}
	double := fmt.Sprintf("double %s (now %d)%s", flag, s.JobsPerGPU, orAdd)
	held, fitsDouble := l.memory.room(s)
	switch {
	case (l.whole > l.work/2 || held != "" && !fitsDouble) && !waited:
		return ""
	case l.whole > l.work/2:
		return waits + " Most of that went to tests that take whole GPUs, so add GPUs."
	case fitsDouble:
		return waits + held + ", so " + double
	case held != "":
		return waits + held + ", so more would not fit: add GPUs."
	case s.Tool == "sweep" && s.JobsPerGPU == 1:
		return waits + " If the GPUs have room and there is no --metric, " + double
	}
	return waits + " If the GPUs have room, " + double
}

// typical is the mean time of an attempt that takes one slot.
func (l load) typical(s Summary) float64 {
	return l.work * float64(max(1, s.JobsPerGPU)) / float64(l.attempts)
}

func adviseOnLosses(s Summary, l load) []Advice {
	lead := l.span.start.Sub(s.Start).Round(time.Millisecond).Seconds()
	before := fmt.Sprintf("%s passed before the first test started.", formatSeconds(lead))
	if s.Cache != nil && s.Cache.Misses > 0 {
		before += fmt.Sprintf(" %s missed the cache: gpushard cache explain says why.", console.Count(s.Cache.Misses, "action"))
	}
	var lost float64
	for _, q := range s.Quarantined {
		lost += span{later(l.span.start, l.lastEnd[placeOf(q.GPU)]), l.span.end}.length().Seconds()
	}
	return []Advice{
		{Kind: "slow-start", Seconds: lead, Message: before},
		{Kind: "retries", Seconds: l.wasted / l.gpus, Message: fmt.Sprintf(
			"%s failed and had to be repeated. %s", console.Count(l.retries, "attempt"), l.memory.cureForRetries(l.retries),
		)},
		{Kind: "quarantine", Seconds: min(lost, l.work) / l.gpus, Message: fmt.Sprintf(
			"Quarantine took %s out of the pool.", console.Count(len(s.Quarantined), "GPU"),
		)},
	}
}
