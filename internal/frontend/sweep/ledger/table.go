package ledger

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpushard/internal/frontend/sweep/delimited"
)

// shortestRow is a bound in bytes, from the recipe alone.
const shortestRow = len(formatVersion) + 5*(1+digestDigits)

// Table formats rows for one file.
type Table struct {
	names     []string // the sweep's columns, then the OutcomeColumns
	order     []int    // for each of the file's columns, its index in names
	separator byte
}

// NewTable returns the layout of a new file for configurations with these columns.
func NewTable(columns []string, separator byte) Table {
	t := Table{names: slices.Concat(columns, OutcomeColumns()), separator: separator}
	for i := range t.names {
		t.order = append(t.order, i)
	}
	return t
}

// Header returns the first line.
func (t Table) Header() string { return t.format(t.names) }

// Line returns a row's text, in which no cell can be taken for a formula.
func (t Table) Line(row Row) string { return t.format(row.cells()) }

func (t Table) format(cells []string) string {
	arranged := make([]string, len(cells))
	for i, from := range t.order {
		arranged[i] = delimited.Defuse(cells[from])
	}
	return delimited.Format(arranged, t.separator)
}

// contents is what a results file holds, without its torn end.
type contents struct {
	header string
	rows   []Row
	length int
}

// parse reads a results file, and takes on its separator and order of columns.
func (t *Table) parse(text string) (contents, error) {
	if len(text) < len(t.Header()) && strings.HasPrefix(t.Header(), text) {
		return contents{}, nil
	}
	body := strings.TrimPrefix(text, "\ufeff")
	reader, header, err := t.adoptHeader(body)
	if err != nil {
		return contents{}, err
	}
	mark := len(text) - len(body)
	found := contents{header: text[:mark+header.End], length: len(text)}
	found.rows = make([]Row, 0, min(strings.Count(text, "\n"), len(text)/shortestRow))
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if slices.Equal(record.Cells, header.Cells) {
			continue // the files of several shards, joined
		}
		var row Row
		if err == nil {
			row, err = t.parseCells(record.Cells)
		}
		if t.isTorn(body, record, err) {
			found.length = mark + record.Start
			return found, nil
		}
		if err != nil {
			return contents{}, fmt.Errorf("line %d: %w; mend or delete that line", record.Line, err)
		}
		row.text = body[record.Start:record.End]
		found.rows = append(found.rows, row)
	}
}

func (t *Table) adoptHeader(text string) (*delimited.Reader, delimited.Row, error) {
	for _, separator := range []byte("\t,;") {
		reader := delimited.NewReader(text, separator)
		header, err := reader.Next()
		if err != nil || !slices.Contains(header.Cells, "recipe") {
			continue
		}
		var theirs []string
		for _, cell := range header.Cells {
			theirs = append(theirs, delimited.Restore(cell))
		}
		if !slices.Equal(slices.Sorted(slices.Values(theirs)), slices.Sorted(slices.Values(t.names))) {
			return nil, header, fmt.Errorf("its columns are %q, but this sweep writes %q; choose another --out", theirs, t.names)
		}
		t.separator = separator
		for i, name := range theirs {
			t.order[i] = slices.Index(t.names, name)
		}
		return reader, header, nil
	}
	return nil, delimited.Row{}, fmt.Errorf("line 1 does not name the columns that this sweep writes, %q; choose another --out", t.names)
}

func (t Table) parseCells(cells []string) (Row, error) {
	if len(cells) != len(t.names) {
		return Row{}, fmt.Errorf("%d cells where the header has %d", len(cells), len(t.names))
	}
	arranged := make([]string, len(cells))
	for i, to := range t.order {
		arranged[to] = delimited.Restore(cells[i])
	}
	return parseRow(arranged, len(t.names)-len(OutcomeColumns()))
}

// isTorn reports whether a record, which gave err, is the last and was not written to its end.
func (t Table) isTorn(text string, record delimited.Row, err error) bool {
	if errors.Is(err, delimited.ErrOpenQuote) {
		// A stray quote further up must not cost the rows below it.
		rest, recipesAllowed := text[record.Start:], 1
		if t.endsWithRecipe() {
			recipesAllowed = 0
		}
		return len(recipeCell().FindAllString(rest, 2)) <= recipesAllowed
	}
	if record.End != len(text) || strings.HasSuffix(text, "\n") {
		return false
	}
	// An editor may drop the last line end. Only a recipe shows by its form that it is whole.
	return err != nil || !t.endsWithRecipe()
}

func (t Table) endsWithRecipe() bool { return t.order[len(t.order)-1] == len(t.names)-1 }
