package space

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/frontend/sweep/delimited"
)

// ReadTable reads a CSV or TSV file with a header. Wanted lists names that the commands mention,
// which tell the header from a title. The notes say what was passed over or may be misread.
func ReadTable(file io.Reader, wanted []string) (axis Axis, notes []string, err error) {
	text, err := readText(file)
	if err != nil {
		return Axis{}, nil, err
	}
	layout, err := findLayout(text, wanted)
	if err != nil {
		return Axis{}, nil, err
	}
	if layout.score[0] == 0 {
		text, layout = uncommentHeader(text, layout, wanted)
	}
	header := layout.header
	axis.HeaderLine = header.Line
	if axis.Columns, err = columnNames(header.Cells, wanted); err != nil {
		return Axis{}, nil, fmt.Errorf("line %d: %w", header.Line, err)
	}
	if layout.titleLine > 0 {
		notes = append(notes, fmt.Sprintf("line %d is taken as a title, and line %d as the header", layout.titleLine, header.Line))
	}
	reader := newReader(text, layout.separator)
	for {
		row, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		// Joined files repeat their header.
		if row.Line <= header.Line || len(axis.Columns) > 1 && slices.Equal(row.Cells, header.Cells) {
			continue
		}
		var values []string
		if err == nil {
			values, err = valuesUnder(header, row.Cells)
		}
		if err == nil {
			err = axis.add(Config{values, row.Line})
		}
		if err != nil {
			return Axis{}, nil, fmt.Errorf("line %d: %w", row.Line, err)
		}
	}
	if len(axis.Rows) == 0 {
		return Axis{}, nil, fmt.Errorf("no configurations follow the header on line %d", header.Line)
	}
	if reader.Skipped > 0 {
		notes = append(notes, "skipped "+console.Count(reader.Skipped, "comment line"))
	}
	if layout.separator == ';' {
		notes = append(notes, decimalCommaNote(axis)...)
	}
	return axis, slices.Concat(notes, trailingCommentNote(axis), oddEndNotes(axis, isNumber)), nil
}

func newReader(text string, separator byte) *delimited.Reader {
	reader := delimited.NewReader(text, separator)
	reader.Comments = true
	return reader
}

// columnNames leaves out unnamed columns, which spreadsheets add as margins. A name that the
// commands spell only in another case takes their spelling, unless that would confuse two columns.
func columnNames(cells, wanted []string) ([]string, error) {
	if len(cells) > maxColumns {
		return nil, fmt.Errorf("more than %d columns", maxColumns)
	}
	var names []string
	for _, cell := range cells {
		name := strings.TrimSpace(cell)
		if spellings := inAnyCase(wanted, name); len(spellings) == 1 && len(inAnyCase(cells, name)) == 1 {
			name = spellings[0]
		}
		if slices.Contains(names, name) {
			return nil, fmt.Errorf("two columns are named %q; rename one", name)
		}
		if name != "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("the header names no column")
	}
	return names, nil
}

func inAnyCase(texts []string, name string) (found []string) {
	for _, text := range texts {
		if strings.EqualFold(text, name) {
			found = append(found, text)
		}
	}
	return found
}

func valuesUnder(header delimited.Row, cells []string) ([]string, error) {
	values := make([]string, 0, len(cells))
	for i := range max(len(cells), len(header.Cells)) {
		named := i < len(header.Cells) && strings.TrimSpace(header.Cells[i]) != ""
		switch {
		case named && i >= len(cells):
			return nil, fmt.Errorf("no cell for column %q of the header on line %d; add one, or start the line with # to skip it",
				header.Cells[i], header.Line)
		case named && cells[i] != "" && cells[i] == delimited.SheetError(cells[i]):
			return nil, fmt.Errorf("column %q holds the spreadsheet error %s; mend its formula", header.Cells[i], cells[i])
		case named:
			values = append(values, cells[i])
		case i < len(cells) && cells[i] != "":
			return nil, fmt.Errorf("cell %d, %.80q, has no name in the header on line %d; name the column, or quote a value that holds the separator",
				i+1, cells[i], header.Line)
		}
	}
	return values, nil
}
