package space

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpushard/internal/frontend/sweep/delimited"
)

// layoutRows is how many rows are looked at to find the separator and the header.
const layoutRows = 50

// layout is one way to read a table.
type layout struct {
	separator byte
	header    delimited.Row
	titleLine int // the first line of text above the header, or 0
	// score orders layouts: wanted names in the header, then whether the rows below fit it, then its width.
	score [3]int
}

func findLayout(text string, wanted []string) (layout, error) {
	separators, skipFirst := "\t,;|", false
	if first, _, _ := strings.Cut(text, "\n"); len(first) == len("sep=;") && strings.HasPrefix(first, "sep=") {
		separators, skipFirst = first[len("sep="):], true // Excel's way of naming it
	}
	var best layout
	failure := errors.New("it holds no header and no configurations")
	for _, separator := range []byte(separators) {
		var rows []delimited.Row
		for reader := newReader(text, separator); len(rows) < layoutRows; {
			row, err := reader.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				failure = fmt.Errorf("line %d: %w", row.Line, err)
			} else if !skipFirst || row.Line > 1 {
				rows = append(rows, row)
			}
		}
		if found := layoutOf(rows, separator, wanted); slices.Compare(found.score[:], best.score[:]) > 0 {
			best = found
		}
	}
	if best.header.Cells == nil {
		return layout{}, failure
	}
	return best, nil
}

// uncommentHeader serves files whose header is a comment, as NumPy and many tuners write it. The
// comment must be the last before the rows, name a wanted column, and be as wide as they are.
func uncommentHeader(text string, plain layout, wanted []string) (string, layout) {
	mark, offset := -1, 0
	for line := range strings.Lines(text) {
		if isComment(line) {
			mark = offset + strings.IndexByte(line, '#')
		} else if strings.TrimSpace(line) != "" {
			break
		}
		offset += len(line)
	}
	if mark < 0 {
		return text, plain
	}
	bare := text[:mark] + text[mark+1:]
	found, err := findLayout(bare, wanted)
	if err != nil || found.score[0] == 0 || len(found.header.Cells) != len(plain.header.Cells) {
		return text, plain
	}
	return bare, found
}

// layoutOf takes the first row with the most wanted names as the header. When the commands name
// no column, it is the first row as full as most, since a title fills few cells.
func layoutOf(rows []delimited.Row, separator byte, wanted []string) layout {
	if len(rows) == 0 {
		return layout{}
	}
	widths := make([]int, len(rows))
	for i, row := range rows {
		widths[i] = filled(row.Cells)
	}
	usual := slices.Sorted(slices.Values(widths))[len(widths)/2]
	header, mostNames := slices.IndexFunc(widths, func(width int) bool { return width >= usual }), 0
	if widths[0] > 1 && widths[0] >= usual-1 {
		header = 0 // a header that lacks a name is a fault to report, and not a title
	}
	for i, row := range rows {
		names := 0
		for _, name := range wanted {
			if name != "" && len(inAnyCase(row.Cells, name)) > 0 {
				names++
			}
		}
		if names > mostNames {
			header, mostNames = i, names
		}
	}
	found := layout{separator: separator, header: rows[header], score: [3]int{mostNames, 0, widths[header]}}
	if widths[header] > 1 && header+1 < len(rows) && len(rows[header+1].Cells) == len(rows[header].Cells) {
		found.score[1] = 1
	}
	if header > 0 {
		found.titleLine = rows[0].Line
	}
	return found
}

func filled(cells []string) int {
	count := 0
	for _, cell := range cells {
		if cell != "" {
			count++
		}
	}
	return count
}
