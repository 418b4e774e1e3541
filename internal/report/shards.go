package report

import (
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

const noGPUShard = "shard-none.xml"

// These leave a margin under GitLab's limits, the tightest among CI readers: 30 MB a file, 100 MB a job.
const (
	maxShardSize  = 28e6
	maxShardsSize = 95e6
)

func shardName(gpu result.GPU) string {
	if gpu.Host == "" {
		return fmt.Sprintf("shard-%d.xml", gpu.Index)
	}
	return fmt.Sprintf("shard-%s-%d.xml", fileSafe(gpu.Host), gpu.Index)
}

func shardOf(test result.Test) string {
	if gpu, ok := home(test); ok {
		return shardName(gpu)
	}
	return noGPUShard
}

func shardComment(name string) string {
	return fmt.Sprintf("gpushard-shard %d %s", result.FormatVersion, strings.ReplaceAll(url.PathEscape(name), "--", "-%2D"))
}

// writeShards returns Summary.FailingXML.
func writeShards(dir string, summary Summary, load func(test int) []junit.Suite) (failingXML []string, err error) {
	members := map[string][]int{}
	for _, row := range summary.GPUs {
		if row.File != "" {
			members[row.File] = nil
		}
	}
	for i, test := range summary.Tests {
		members[shardOf(test)] = append(members[shardOf(test)], i)
	}
	problems := mergeSuites(summary.MergeProblems())
	if _, ok := members[noGPUShard]; !ok && problems != nil {
		members[noGPUShard] = nil
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		tests := loadSuites(members[name], load)
		for i, member := range members[name] {
			if test := summary.Tests[member]; !test.Status.IsFailure() && test.Status != result.NotRun && junit.Failed(tests[i]) {
				failingXML = append(failingXML, test.Name)
			}
		}
		document := junit.Document{Name: strings.TrimSuffix(name, ".xml"), Comment: shardComment(name)}
		if summary.Simulated != "" {
			document.Name += " (simulated " + summary.Simulated + ")"
		}
		share := maxShardsSize * float64(len(tests)) / float64(max(1, len(summary.Tests)))
		document.Suites = fit(tests, int(min(maxShardSize, share)))
		if name == noGPUShard {
			document.Suites = append(document.Suites, problems...)
		}
		if err := document.WriteFile(filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return failingXML, nil
}

// mergeSuites fails an incomplete merge in the eyes of a CI system that reads only the XML.
func mergeSuites(problems []string) []junit.Suite {
	if len(problems) == 0 {
		return nil
	}
	const name = "gpushard report --merge"
	outcome := junit.Outcome{Kind: junit.Error, Type: "merge", Message: problems[0], Text: strings.Join(problems, "\n")}
	return []junit.Suite{{Name: name, Cases: []junit.Case{{Name: "each test ran once", Classname: name, Outcomes: []junit.Outcome{outcome}}}}}
}

// loadSuites spreads the parsing of JUnit files over the CPUs, which are idle at the end of a run.
func loadSuites(members []int, load func(test int) []junit.Suite) [][]junit.Suite {
	tests := make([][]junit.Suite, len(members))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 8) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(members); i = int(next.Add(1) - 1) {
				tests[i] = load(members[i])
				trimPassing(tests[i], result.BriefOutput)
			}
		})
	}
	workers.Wait()
	return tests
}

// fit trims the output of passing tests until the suites take at most size bytes, or none is left.
func fit(tests [][]junit.Suite, size int) []junit.Suite {
	for _, limit := range []int{8 << 10, 1 << 10, 0} {
		var written byteCounter
		_ = junit.Document{Suites: slices.Concat(tests...)}.Write(&written) // a counter cannot fail
		if int(written) <= size {
			break
		}
		for _, suites := range tests {
			trimPassing(suites, limit)
		}
	}
	return slices.Concat(tests...)
}

// trimPassing cuts the output of one test's suites, unless the test failed.
func trimPassing(suites []junit.Suite, limit int) {
	if junit.Failed(suites) {
		return
	}
	const note = "[gpushard: output cut]"
	trim := func(texts ...*string) {
		for _, text := range texts {
			if limit > 0 {
				*text = result.CutMiddle(*text, limit)
			} else if len(*text) > len(note) {
				*text = note
			}
		}
	}
	for i := range suites {
		trim(&suites[i].Stdout, &suites[i].Stderr)
		for j := range suites[i].Cases {
			trim(&suites[i].Cases[j].Stdout, &suites[i].Cases[j].Stderr)
		}
	}
}

type byteCounter int

func (n *byteCounter) Write(data []byte) (int, error) {
	*n += byteCounter(len(data))
	return len(data), nil
}
