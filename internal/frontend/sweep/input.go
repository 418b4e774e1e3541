package sweep

import (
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
	columns space.Columns
	configs []space.Config
	// firstIsLine reports that {} stands for the first column: a file's line, or the only grid.
	firstIsLine bool
	repeats     int
	// headerLine is 0 unless the file is a table.
	headerLine int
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
	in.columns = product.Columns
	taken := slices.Concat(ledger.OutcomeColumns(), builtInNames())
	for _, name := range in.columns.Names {
		if slices.Contains(taken, name) {
			return input{}, fmt.Errorf("a column is named %q, which the sweep fills in itself; rename it, say to %q", name, "my_"+name)
		}
	}
	if o.Sample > 0 {
		in.configs, err = product.Sample(o.Sample, o.Seed)
	} else {
		in.configs, err = product.All()
	}
	return in, err
}

// wantedColumns returns the names that the options expect the configuration file to supply.
func wantedColumns(o Options, grids []space.Axis) []string {
	names := o.problemColumns()
	for _, command := range []string{o.Compile, o.Run, o.Verify, o.Canonicalize} {
		names = append(names, shell.Mentions(command)...)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool {
		return slices.Contains(builtInNames(), name) ||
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
