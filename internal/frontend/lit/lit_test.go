package lit

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/history"
	"gpushard/internal/report/junit"
)

// testsNamed makes a test of each word. One that starts with c needs no GPU, and one that ends in ! is in a group of 1.
func testsNamed(words string) (tests []*test) {
	for name := range strings.FieldsSeq(words) {
		t := &test{Name: name, needs: config.Needs{Count: 1}}
		if name[0] == 'c' {
			t.needs.Count = 0
		}
		if strings.HasSuffix(name, "!") {
			t.Group, t.GroupLimit = "one", 1
		}
		tests = append(tests, t)
	}
	return tests
}

func startAll(q *queue) string {
	var names []string
	for t := q.next(); t != nil; t = q.next() {
		names = append(names, t.Name)
	}
	return strings.Join(names, " ")
}

func TestQueueStartsWhatHasRoom(t *testing.T) {
	for _, c := range []struct {
		name, tests string
		limits      limits
		first       string
		// then is what starts when the first test ends.
		then  string
		width int
	}{
		{"slots", "g1 g2 g3 g4", limits{slots: 2, cores: 8}, "g1 g2", "g3", 2},
		{"the user's cap", "g1 c1 g2 c2", limits{slots: 4, cores: 8, workers: 2}, "g1 c1", "g2", 2},
		{"CPU tests leave cores for the slots", "c1 c2 c3 g1 g2", limits{slots: 2, cores: 4}, "c1 c2 g1 g2", "c3", 4},
		{"a CPU test runs with no spare core", "g1 g2 c1 c2", limits{slots: 2, cores: 1}, "g1 g2 c1", "", 3},
		{"cores come free as GPU tests run out", "g1 c1 c2 c3", limits{slots: 8, cores: 3}, "g1 c1 c2", "c3", 3},
		{"a group holds back only its own", "g1! c1! g2! g3 g4", limits{slots: 2, cores: 4}, "g1! g3", "c1! g4", 4},
	} {
		tests := testsNamed(c.tests)
		q := newQueue(tests, c.limits)
		width, first := q.width(), startAll(q)
		q.finish(tests[0])
		if then := startAll(q); first != c.first || then != c.then || width != c.width {
			t.Errorf("%s: started %q, then %q, with width %d", c.name, first, then, width)
		}
	}
}

func TestATestThatWaitsForAGPULendsItsCore(t *testing.T) {
	q := newQueue(testsNamed("g1 g2 c1 c2 c3 c4"), limits{slots: 2, cores: 3})
	first := startAll(q)
	q.blocked = 2
	if then := startAll(q); first != "g1 g2 c1" || then != "c2 c3" {
		t.Errorf("started %q, then %q", first, then)
	}
}

func TestPlannedShardsPartTheSuiteEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.SliceOfN(rapid.IntRange(1, 1000), 1, 60).Draw(t, "seconds")
		shards := rapid.IntRange(1, 70).Draw(t, "shards")
		names, plan := make([]string, len(seconds)), history.Timings{}
		for i, took := range seconds {
			names[i] = fmt.Sprint(i)
			plan[names[i]] = history.Timing{Seconds: float64(took)}
		}
		runs, loads := make([]int, len(names)), make([]int, shards)
		for shard := range shards {
			for _, i := range plannedShard(names, plan, shard+1, shards) {
				runs[i]++
				loads[shard] += seconds[i]
			}
		}
		if slices.Min(runs) != 1 || slices.Max(runs) != 1 || slices.Max(loads)-slices.Min(loads) > slices.Max(seconds) {
			t.Fatalf("runs %v, loads %v", runs, loads)
		}
	})
}

func TestLitRunsWithAnInterpreterThatLoadsTheHook(t *testing.T) {
	for _, c := range []struct{ head, stubPython, want string }{
		{"#!/usr/bin/env python3\n", "", "/usr/bin/env python3 lit -v"},
		{"#!/usr/bin/env python3\n", "/cmake/python", "/cmake/python lit -v"},
		{"#!/venv/bin/python\n", "/cmake/python", "/venv/bin/python lit -v"},
		{"#! /usr/bin/python3 -sP\n", "", "/usr/bin/python3 -sP lit -v"},
		{"#!/usr/bin/env -S python3 -E\n", "", "/usr/bin/env python3 -E /hook/launch.py lit -v"},
		{"#!/bin/sh -E\n", "/cmake/python", "/bin/sh -E lit -v"},
		{"import lit\n", "", "python3 lit -v"},
	} {
		args, _ := script{"lit", []byte(c.head)}.command([]string{"-v"}, environ.Env{hookVariable + "=/hook", pythonVariable + "=" + c.stubPython})
		if got := strings.Join(args, " "); got != c.want {
			t.Errorf("%q: got %q, want %q", c.head, got, c.want)
		}
	}
}

func TestOnlyChangesCrossTheSocket(t *testing.T) {
	got := changesBetween(environ.Env{"SAME=1", "GONE=1", "EDITED=1"}, environ.Env{"SAME=1", "EDITED=a=b", "EMPTY="})
	if diff := cmp.Diff(changes{Set: map[string]string{"EDITED": "a=b", "EMPTY": ""}, Unset: []string{"GONE"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAMessageLargerThanTheSocketArrivesWhole(t *testing.T) {
	ours, file, err := newChannelPair()
	if err != nil {
		t.Fatal(err)
	}
	defer ours.Close()
	defer file.Close()
	blob := bytes.Repeat([]byte("\x00\xff\n"), 1<<20)
	go func() { _ = ours.send("result", strings.Repeat("x", 1<<16), nil, blob, nil) }()
	m, err := readMessage(bufio.NewReader(file))
	if err != nil || len(m.Body) != 1<<16+2 || len(m.blobs) != 2 || !bytes.Equal(m.blobs[0], blob) {
		t.Errorf("got a body of %d bytes and %d blobs: %v", len(m.Body), len(m.blobs), err)
	}
}

func FuzzReadMessage(f *testing.F) {
	for _, seed := range []string{"{}\n", `{"kind":"ran","sizes":[2,0]}` + "\nab", `{"sizes":[-1]}` + "\n", `{"sizes":[999999999]}` + "\nshort"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := readMessage(bufio.NewReader(bytes.NewReader(data)))
		if err == nil && !slices.EqualFunc(m.Sizes, m.blobs, func(size int, blob []byte) bool { return size == len(blob) }) {
			t.Fatalf("sizes %v gave %q", m.Sizes, m.blobs)
		}
	})
}

func FuzzCasesAsXML(f *testing.F) {
	f.Add([]byte(`{"testsuites":[{"name":"S","testsuite":[{"name":"<a>","result":"COMPLETED","time":"0.1s","failures":[{"failure":"\u0000\ufffe"}]}]}]}`))
	f.Add([]byte(`{"testsuites":[{"testsuite":[{"result":"SKIPPED"},{"result":"SUPPRESSED"}]}]}`))
	f.Add([]byte(`{"testsuites":[`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if xml := casesAsXML(data); xml != nil {
			if suites, err := junit.Parse(xml); err != nil || len(suites) == 0 {
				t.Fatalf("%v in %s", err, xml)
			}
		}
	})
}
