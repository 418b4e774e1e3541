package report

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// source is one of the reports being merged.
type source struct {
	dir string
	run result.Run
}

// Merge joins the report folders dirs into one in outDir, and returns its summary. What is
// missing or doubled is no error: it is in the report, and in the run's MergeProblems.
func Merge(outDir string, dirs []string) (Summary, error) {
	sources, problems, err := loadSources(outDir, dirs)
	if err != nil {
		return Summary{}, err
	}
	problems = append(problems, checkCoverage(sources)...)
	var merged result.Run
	var suites []junit.Document
	var tools, hosts, simulated []string
	names := gpuNames{given: map[gpuIdentity]string{}, taken: map[string]bool{}}
	for _, source := range sources {
		own, damage := source.readSuites()
		suites, problems = append(suites, own...), append(problems, damage...)
		run := source.run
		names.apply(&run)
		absorb(&merged, run)
		tools, hosts, simulated = append(tools, run.Tool), append(hosts, run.Host), append(simulated, run.Simulated)
	}
	merged.Tool, merged.Host, merged.Simulated = joinDistinct(tools), joinDistinct(hosts), joinDistinct(simulated)
	merged.Merge = &result.Merge{Reports: dirs, Problems: append([]string{}, problems...)}
	merged.Invocation = commonInvocation(sources)
	summary := summarize(merged)
	err = write(outDir, &summary, func(test int) junit.Document { return suites[test] })
	return summary, err
}

// commonInvocation keeps what the sources agree on. A shard's command to rerun would miss the others' failures.
func commonInvocation(sources []source) result.Invocation {
	common := sources[0].run.Invocation
	common.Rerun = nil
	for _, s := range sources[1:] {
		if !slices.Equal(sharedWords(s.run.Command), sharedWords(common.Command)) {
			common.Command = nil
		}
		if !slices.Equal(s.run.Configs, common.Configs) {
			common.Configs = nil
		}
		if s.run.Commit != common.Commit {
			common.Commit = ""
		}
		if s.run.SettingsFile != common.SettingsFile {
			common.SettingsFile = ""
		}
	}
	return common
}

func loadSources(outDir string, dirs []string) (sources []source, problems []string, err error) {
	out, _ := os.Stat(outDir) // nil if it is yet to be made
	for _, dir := range dirs {
		info, err := os.Stat(dir)
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("cannot read the report folder: %w", err)
		case !info.IsDir():
			return nil, nil, fmt.Errorf("%s is not a folder; name the folder that holds %s", dir, SummaryFile)
		case os.SameFile(info, out):
			return nil, nil, fmt.Errorf("%s would be both merged and overwritten; choose another --report-dir", dir)
		}
		run, err := Load(dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			problems = append(problems, fmt.Sprintf("%s has no %s, so its run did not finish", dir, SummaryFile))
		case err != nil:
			return nil, nil, err
		case run.Merge != nil:
			return nil, nil, fmt.Errorf("%s is itself a merged report; name the folders that it was made from", dir)
		default:
			sources = append(sources, source{dir, run})
		}
	}
	if len(sources) == 0 && len(dirs) > 0 {
		return nil, nil, fmt.Errorf("nothing to merge: there is no %s in %s, so no run finished; see their logs", SummaryFile, sample(dirs))
	}
	if len(sources) == 0 {
		return nil, nil, fmt.Errorf("nothing to merge: name the report folders, each of which holds a %s", SummaryFile)
	}
	return sources, problems, nil
}

// readSuites returns each test's suites from the shard files. For a test that is not there, it
// makes them from the summary and reports the loss.
func (s source) readSuites() (suites []junit.Document, problems []string) {
	found, lost := map[string]map[string]*junit.Document{}, map[string][]string{}
	var files []string
	for _, test := range s.run.Tests {
		file := shardOf(test)
		if found[file] == nil {
			files = append(files, file)
			inFile, err := junit.Read(filepath.Join(s.dir, file))
			if err != nil {
				problems = append(problems, fmt.Sprintf("%s is missing or damaged: %v", filepath.Join(s.dir, file), err))
			}
			found[file] = inFile.SplitBy(junit.PropertyTest)
		}
		if own := found[file][junit.AsWritten(test.Name)]; own != nil {
			delete(found[file], junit.AsWritten(test.Name))
			suites = append(suites, junit.Reconcile(test, *own))
		} else {
			lost[file], suites = append(lost[file], test.Name), append(suites, suitesOf(s.run, test))
		}
	}
	for _, file := range files {
		if names := lost[file]; names != nil {
			problems = append(problems, fmt.Sprintf("%s lacks the cases of %s: %s",
				filepath.Join(s.dir, file), console.Count(len(names), "test"), sample(names)))
		}
	}
	return suites, problems
}

func absorb(merged *result.Run, run result.Run) {
	merged.GPUMemory = min(cmp.Or(merged.GPUMemory, run.GPUMemory), cmp.Or(run.GPUMemory, merged.GPUMemory))
	merged.Start, merged.End = earlier(merged.Start, run.Start), later(merged.End, run.End)
	merged.JobsPerGPU = max(merged.JobsPerGPU, run.JobsPerGPU)
	merged.Interrupted = merged.Interrupted || run.Interrupted
	for _, test := range run.Tests {
		test.Simulated = cmp.Or(test.Simulated, run.Simulated)
		if test.Command > 0 {
			test.Command += len(merged.Commands)
		}
		merged.Tests = append(merged.Tests, test)
	}
	for _, command := range run.Commands {
		command.Number = len(merged.Commands) + 1
		merged.Commands = append(merged.Commands, command)
	}
	for _, gpu := range run.Pool {
		if !slices.Contains(merged.Pool, gpu) {
			merged.Pool = append(merged.Pool, gpu)
		}
	}
	for _, q := range run.Quarantined {
		if !slices.ContainsFunc(merged.Quarantined, func(other result.Quarantine) bool { return other.GPU == q.GPU }) {
			merged.Quarantined = append(merged.Quarantined, q)
		}
	}
	for _, w := range run.Workarounds {
		if i := slices.IndexFunc(merged.Workarounds, func(other result.Workaround) bool { return other.Name == w.Name }); i >= 0 {
			merged.Workarounds[i].Uses += w.Uses
			merged.Workarounds[i].Expired = merged.Workarounds[i].Expired || w.Expired
		} else {
			merged.Workarounds = append(merged.Workarounds, w)
		}
	}
	merged.AddCache(run.Cache)
}

func joinDistinct(values []string) string {
	values = slices.DeleteFunc(values, func(value string) bool { return value == "" })
	slices.Sort(values)
	return strings.Join(slices.Compact(values), ", ")
}
