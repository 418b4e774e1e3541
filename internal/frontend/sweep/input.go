package sweep

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/shell"
	"gpushard/internal/frontend/sweep/space"
)

// input is the configurations that the options describe.
type input struct {
	// With --candidates or --results, columns has one more than problem, and its value is empty until it is known.
	columns, problem space.Columns
	configs          []space.Config
	// firstIsLine reports that {} stands for the first column: a file's line, or the only grid.
	firstIsLine bool
	repeats     int
	// headerLine is 0 unless the file is a table.
	headerLine int
}

// readInputUntilStopped does not wait for a pipe or a terminal once ctx has ended.
func readInputUntilStopped(ctx context.Context, o Options, stdin io.Reader, out *console.Console) (input, error) {
	var in input
	read := make(chan error, 1)
	go func() {
		var err error
		in, err = readInput(o, stdin, out)
		read <- err
	}()
	select {
	case err := <-read:
		return in, err
	case <-ctx.Done():
		return input{}, context.Cause(ctx)
	}
}

func readInput(o Options, stdin io.Reader, out *console.Console) (input, error) {
	in := input{firstIsLine: len(o.Grids) == 1}
	var axes []space.Axis
	for _, spec := range o.Grids {
		axis, err := space.ParseGrid(spec)
		if err != nil {
			return input{}, err
		}
		axes = append(axes, axis)
	}
	if o.Configs != "" {
		wanted := wantedColumns(o, axes)
		in.firstIsLine = holdsLines(o, wanted)
		axis, notes, err := readConfigs(o.Configs, stdin, in.firstIsLine, wanted)
		if err != nil {
			return input{}, err
		}
		if configs, ok := axis.WithoutOutcomes(ledger.OutcomeColumns()); ok {
			axis, notes = configs, []string{"it holds results, so only the configuration of each row is used"}
			in.firstIsLine = axis.Columns[0] == space.LineColumn
		}
		for _, note := range notes {
			out.Printf("%s: %s", o.Configs, note)
		}
		axes, in.repeats, in.headerLine = slices.Insert(axes, 0, axis), axis.Repeats, axis.HeaderLine
	}
	product, err := space.NewProduct(axes)
	if err != nil {
		return input{}, err
	}
	in.columns, in.problem = product.Columns, product.Columns
	taken := slices.Concat(ledger.OutcomeColumns(), builtInNames())
	if o.tunes() {
		taken = append(taken, candidateColumn)
		in.columns = space.NewColumns(append(slices.Clip(in.problem.Names), candidateColumn))
	}
	for _, name := range in.problem.Names {
		if slices.Contains(taken, name) {
			return input{}, fmt.Errorf("a column is named %q, which the sweep fills in itself; rename it, say to %q", name, "my_"+name)
		}
	}
	if o.Sample > 0 {
		in.configs, err = product.Sample(o.Sample, o.Seed)
	} else {
		in.configs, err = product.All()
	}
	for i := 0; i < len(in.configs) && o.tunes(); i++ {
		in.configs[i].Values = append(slices.Clip(in.configs[i].Values), "")
	}
	return in, err
}

// candidate returns a configuration's candidate, or "".
func (in input) candidate(values []string) string {
	return strings.Join(values[len(in.problem.Names):], "")
}

func (in input) withCandidate(values []string, candidate string) []string {
	return append(slices.Clone(values[:len(in.problem.Names)]), candidate)
}

// name returns what reports call a configuration.
func (in input) name(values []string) string {
	if in.candidate(values) == "" {
		return in.problem.Name(values[:len(in.problem.Names)])
	}
	return in.columns.Name(values)
}

// wantedColumns returns the names that the options expect the configuration file to supply.
func wantedColumns(o Options, grids []space.Axis) []string {
	names := o.problemColumns()
	for _, command := range []string{o.Compile, o.Run, o.Verify, o.Canonicalize, o.Candidates, o.Confirm, o.BestFormat} {
		names = append(names, shell.Mentions(command)...)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool {
		return slices.Contains(builtInNames(), name) || o.tunes() && name == candidateColumn || name == "metric" || name == "unit" ||
			slices.ContainsFunc(grids, func(grid space.Axis) bool { return grid.Columns[0] == name })
	})
}

// holdsLines decides whether the configuration file is lines or a table, which its text cannot tell.
func holdsLines(o Options, wanted []string) bool {
	switch {
	case o.Format == FormatLines || o.Format == FormatTable:
		return o.Format == FormatLines
	case slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(o.Configs))):
		return false
	}
	return slices.Contains(wanted, "") ||
		!slices.ContainsFunc(wanted, func(name string) bool { return name != space.LineColumn && shell.IsName(name) })
}

func readConfigs(path string, file io.Reader, lines bool, wanted []string) (axis space.Axis, notes []string, err error) {
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return space.Axis{}, nil, fmt.Errorf("--configs: %w", err)
		}
		defer opened.Close()
		file = opened
	}
	if lines {
		axis, notes, err = space.ReadLines(file)
	} else {
		axis, notes, err = space.ReadTable(file, wanted)
	}
	if err != nil {
		return space.Axis{}, nil, fmt.Errorf("%s: %w", path, err)
	}
	return axis, notes, nil
}
