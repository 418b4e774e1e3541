package report

import (
	"cmp"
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

// batchSize is how many tests' suites are held unpacked. They take several times the memory of their records.
const batchSize = 1024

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

// writeShards also counts the cases of the summary's tests.
func writeShards(dir string, summary Summary, load func(test int) junit.Document) error {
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
		suites := shardSuites{failed: map[string]bool{}}
		for batch := range slices.Chunk(members[name], batchSize) {
			suites.all.Pack()
			for i, loaded := range loadSuites(batch, load) {
				test := &summary.Tests[batch[i]]
				test.Cases = cmp.Or(loaded.CountCases(*test), test.Cases)
				suites.add(loaded)
			}
		}
		share := maxShardsSize * float64(len(members[name])) / float64(max(1, len(summary.Tests)))
		document := suites.fit(int(min(maxShardSize, share)))
		document.Name, document.Comment = strings.TrimSuffix(name, ".xml"), shardComment(name)
		if summary.Simulated != "" {
			document.Name += " (simulated " + summary.Simulated + ")"
		}
		if name == noGPUShard {
			document.Suites = append(document.Suites, problems...)
		}
		if err := document.WriteFile(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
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
func loadSuites(members []int, load func(test int) junit.Document) []junit.Document {
	tests := make([]junit.Document, len(members))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 8) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(members); i = int(next.Add(1) - 1) {
				tests[i] = load(members[i])
				if !tests[i].Failed() {
					tests[i].Edit(func(suite *junit.Suite) { trim(suite, result.BriefOutput) })
				}
			}
		})
	}
	workers.Wait()
	return tests
}
