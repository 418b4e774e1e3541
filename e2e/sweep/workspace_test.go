// Package sweep_test runs `gpushard sweep` on simulated GPUs, with real shells and signals.
package sweep_test

import (
	"bytes"
	"encoding/csv"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// workspace is a folder in which sweeps write results.tsv and report/.
type workspace struct {
	*testing.T
	dir string
	env environ.Env
}

func newWorkspace(t *testing.T, gpus string, files map[string]string) *workspace {
	t.Parallel()
	w := &workspace{t, harness.Dir(t), harness.Env(t).With("GPUSHARD_SIMULATE", gpus).With("GPUSHARD_JOBS_PER_GPU", "1")}
	harness.WriteFiles(t, w.dir, files)
	return w
}

func sweepArgs(args []string) []string {
	return append([]string{"gpushard", "sweep", "--out", "results.tsv", "--report-dir", "report"}, args...)
}

func (w *workspace) sweep(args ...string) harness.Result {
	w.Helper()
	return harness.Run(w, w.dir, w.env, sweepArgs(args)...)
}

func (w *workspace) start(args ...string) *exec.Cmd {
	w.Helper()
	command := harness.Command(w, w.dir, w.env, sweepArgs(args)...)
	var output bytes.Buffer
	command.Stdout, command.Stderr = &output, &output
	if err := command.Start(); err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		if w.Failed() {
			w.Log(output.String())
		}
	})
	return command
}

// read returns a file's text, which is empty if it does not exist yet.
func (w *workspace) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(w.dir, name))
	return string(data)
}

func (w *workspace) write(name, text string) {
	harness.WriteFiles(w, w.dir, map[string]string{name: text})
}

func (w *workspace) await(what string, happened func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

// cells returns the named cells of each row of a table, joined by spaces.
func (w *workspace) cells(text string, columns ...string) []string {
	w.Helper()
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = '\t'
	records, err := reader.ReadAll()
	if err != nil || len(records) == 0 {
		w.Fatalf("%v in:\n%s", err, text)
	}
	var rows []string
	for _, record := range records[1:] {
		var picked []string
		for _, column := range columns {
			picked = append(picked, record[slices.Index(records[0], column)])
		}
		rows = append(rows, strings.TrimSpace(strings.Join(picked, " ")))
	}
	return rows
}

func (w *workspace) rows(columns ...string) []string {
	w.Helper()
	return w.cells(w.read("results.tsv"), columns...)
}

func (w *workspace) lines(name string) []string {
	return strings.FieldsFunc(w.read(name), func(r rune) bool { return r == '\n' })
}

// want compares lists whose order is up to the scheduler.
func (w *workspace) want(got []string, want ...string) {
	w.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		w.Fatalf("(-want +got):\n%s", diff)
	}
}

func (w *workspace) report(dir string) result.Run {
	w.Helper()
	run, err := report.Load(filepath.Join(w.dir, dir))
	if err != nil {
		w.Fatal(err)
	}
	return run
}
