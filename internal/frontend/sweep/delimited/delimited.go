// Package delimited reads and writes CSV and TSV rows.
//
// encoding/csv does not serve here: it either refuses a cell such as -DNAME="x" or lets one open
// quote swallow the rest of the file, and it changes line ends inside quoted cells.
package delimited

import (
	"errors"
	"io"
	"strings"
	"unicode"
)

// ErrOpenQuote means that the text ended inside a quoted cell.
var ErrOpenQuote = errors.New(`a cell opens a quote and never closes it; write a quote inside a quoted cell as ""`)

// ErrAfterQuote means that a cell went on after its closing quote.
var ErrAfterQuote = errors.New(`text follows a cell's closing quote; quote the whole cell and write each quote inside it as ""`)

// Reader yields the rows of a text. Space around a cell is dropped unless it is inside quotes.
type Reader struct {
	// Comments makes the reader skip lines that start with #, and Skipped counts them.
	Comments bool
	Skipped  int

	text      string
	separator byte
	offset    int
	line      int
}

// Row is one record and its place in the text.
type Row struct {
	Cells []string
	// Line counts from 1. Start and End are offsets, and include the line end.
	Line, Start, End int
}

// NewReader returns a reader at the start of text.
func NewReader(text string, separator byte) *Reader {
	return &Reader{text: text, separator: separator, line: 1}
}

// Next returns the next row that has any text in it, or io.EOF. With any other error the row
// still tells where it starts, and reading goes on from the line after that.
func (r *Reader) Next() (Row, error) {
	for r.offset < len(r.text) {
		row := Row{Line: r.line, Start: r.offset}
		if r.Comments && isComment(r.text[r.skipSpace(r.offset):]) {
			r.Skipped++
			r.skipLine(row)
			continue
		}
		blank := true
		for more := true; more; {
			cell, err := r.cell()
			if err != nil {
				r.skipLine(row)
				return row, err
			}
			row.Cells, blank = append(row.Cells, cell), blank && cell == ""
			more = r.offset < len(r.text) && r.text[r.offset] == r.separator
			r.offset = min(r.offset+1, len(r.text))
		}
		row.End = r.offset
		r.line += strings.Count(r.text[row.Start:row.End], "\n")
		if !blank {
			return row, nil
		}
	}
	return Row{}, io.EOF
}

func isComment(line string) bool { return strings.HasPrefix(line, "#") && SheetError(line) == "" }

func (r *Reader) skipLine(row Row) {
	line, _, _ := strings.Cut(r.text[row.Start:], "\n")
	r.offset, r.line = min(row.Start+len(line)+1, len(r.text)), row.Line+1
}

func (r *Reader) endsCell(offset int) bool {
	return offset == len(r.text) || r.text[offset] == r.separator || r.text[offset] == '\n'
}

func (r *Reader) skipSpace(offset int) int {
	for !r.endsCell(offset) && strings.IndexByte(" \t\r", r.text[offset]) >= 0 {
		offset++
	}
	return offset
}

// cell reads up to the next separator or line end.
func (r *Reader) cell() (string, error) {
	start := r.skipSpace(r.offset)
	if !strings.HasPrefix(r.text[start:], `"`) {
		for r.offset = start; !r.endsCell(r.offset); {
			r.offset++
		}
		return strings.TrimSpace(r.text[start:r.offset]), nil
	}
	end := start + 1
	for {
		length := strings.IndexByte(r.text[end:], '"')
		if length < 0 {
			return "", ErrOpenQuote
		}
		end += length + 1
		if !strings.HasPrefix(r.text[end:], `"`) {
			break
		}
		end++
	}
	if r.offset = r.skipSpace(end); !r.endsCell(r.offset) {
		return "", ErrAfterQuote
	}
	return strings.ReplaceAll(r.text[start+1:end-1], `""`, `"`), nil
}

// Format returns a row, with its line end, that a Reader reads back exactly.
func Format(cells []string, separator byte) string {
	var row strings.Builder
	for i, cell := range cells {
		if i > 0 {
			row.WriteByte(separator)
		}
		if strings.ContainsAny(cell, "\"\t\r\n"+string(rune(separator))) || strings.HasPrefix(cell, "#") || hidesFormula(cell) ||
			strings.TrimFunc(cell, unicode.IsSpace) != cell {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		row.WriteString(cell)
	}
	row.WriteByte('\n')
	return row.String()
}
