package space

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"gpushard/internal/frontend/sweep/delimited"
)

// Axis is one source of values: a file, or one --grid.
type Axis struct {
	Columns []string
	// Rows are distinct. Repeats counts those left out for being equal to an earlier one.
	Rows    []Config
	Repeats int
	// HeaderLine is 0 unless the values come from a table.
	HeaderLine int

	keyed Columns
	seen  map[Key]bool
}

func (a *Axis) add(row Config) error {
	if a.seen == nil {
		a.keyed, a.seen = NewColumns(a.Columns), map[Key]bool{}
	}
	if slices.ContainsFunc(row.Values, func(value string) bool { return len(value) > maxValueBytes }) {
		return fmt.Errorf("a value is longer than the limit of %d bytes; put it in a file and pass the file's name", maxValueBytes)
	}
	switch key := a.keyed.Key(row.Values); {
	case a.seen[key]:
		a.Repeats++
	case len(a.Rows) == MaxConfigs:
		return fmt.Errorf("more than the limit of %d configurations; split the file", MaxConfigs)
	default:
		a.seen[key], a.Rows = true, append(a.Rows, row)
	}
	return nil
}

// WithoutOutcomes returns the configurations of a results file, given the columns that a sweep adds.
// It reports false for any other table.
func (a Axis) WithoutOutcomes(outcomes []string) (Axis, bool) {
	configs := Axis{HeaderLine: a.HeaderLine, Repeats: a.Repeats}
	var kept []int
	for i, name := range a.Columns {
		if !slices.Contains(outcomes, name) {
			kept, configs.Columns = append(kept, i), append(configs.Columns, delimited.Restore(name))
		}
	}
	if len(kept) == 0 || len(kept)+len(outcomes) != len(a.Columns) {
		return a, false
	}
	for _, row := range a.Rows {
		values := make([]string, len(kept))
		for to, from := range kept {
			values[to] = delimited.Restore(row.Values[from])
		}
		_ = configs.add(Config{values, row.Line}) // a part of what was within the limits
	}
	return configs, true
}

// ParseGrid reads name=a,b,c. A value that holds a comma goes in double quotes.
func ParseGrid(spec string) (Axis, error) {
	name, list, _ := strings.Cut(spec, "=")
	name = strings.TrimSpace(name)
	row, err := delimited.NewReader(list, ',').Next()
	if errors.Is(err, delimited.ErrOpenQuote) || errors.Is(err, delimited.ErrAfterQuote) {
		return Axis{}, fmt.Errorf("--grid %.80q: %w", spec, err)
	}
	if name == "" || err != nil || strings.TrimSpace(list[row.End:]) != "" {
		return Axis{}, fmt.Errorf("--grid %.80q: write a name and its values on one line, as in tile=16,32,64", spec)
	}
	axis := Axis{Columns: []string{name}}
	for _, value := range row.Cells {
		if err := axis.add(Config{Values: []string{value}}); err != nil {
			return Axis{}, fmt.Errorf("--grid %s: %w", name, err)
		}
	}
	return axis, nil
}

// Product is every combination of one row from each axis.
type Product struct {
	Columns Columns
	Size    int
	axes    []Axis
}

// NewProduct combines axes. It takes no memory for the combinations themselves.
func NewProduct(axes []Axis) (Product, error) {
	var names []string
	size := 1
	for _, axis := range axes {
		for _, name := range axis.Columns {
			if slices.Contains(names, name) {
				return Product{}, fmt.Errorf("column %q is given twice; list all its values in one place", name)
			}
			names = append(names, name)
		}
		if size > math.MaxInt/len(axis.Rows) {
			return Product{}, errors.New("the grid has more than 2^63 points; leave out some values")
		}
		size *= len(axis.Rows)
	}
	return Product{NewColumns(names), size, axes}, nil
}

// All lists every configuration, with the last axis changing fastest.
func (p Product) All() ([]Config, error) {
	if p.Size > MaxConfigs {
		return nil, fmt.Errorf("%d configurations are more than the limit of %d; take some with --sample", p.Size, MaxConfigs)
	}
	configs := make([]Config, p.Size)
	for i := range configs {
		configs[i] = p.at(i)
	}
	return configs, nil
}

// Sample lists count distinct configurations. The choice depends on the seed and the values but
// not on their order, and a larger sample holds the smaller one, so that a sweep can be extended.
func (p Product) Sample(count int, seed uint64) ([]Config, error) {
	if count >= p.Size {
		return p.All()
	}
	if count > MaxConfigs {
		return nil, fmt.Errorf("--sample %d is more than the limit of %d", count, MaxConfigs)
	}
	translate := p.orderFreeNumbering()
	random := rand.New(rand.NewPCG(seed, 0))
	chosen := make([]int, count)
	moved := map[int]int{} // the entries of a Fisher-Yates shuffle that are out of place
	entry := func(i int) int {
		if value, ok := moved[i]; ok {
			return value
		}
		return i
	}
	for i := range chosen {
		j := i + random.IntN(p.Size-i)
		chosen[i], moved[j] = translate(entry(j)), entry(i)
	}
	slices.Sort(chosen)
	configs := make([]Config, count)
	for i, index := range chosen {
		configs[i] = p.at(index)
	}
	return configs, nil
}

// orderFreeNumbering returns a map to the indices of at, from a numbering with sorted axes and rows.
func (p Product) orderFreeNumbering() func(int) int {
	type sortedAxis struct {
		name    string
		offsets []int
	}
	var axes []sortedAxis
	stride := p.Size
	for _, axis := range p.axes {
		stride /= len(axis.Rows)
		keys, offsets := make([]Key, len(axis.Rows)), make([]int, len(axis.Rows))
		for i, row := range axis.Rows {
			keys[i], offsets[i] = axis.keyed.Key(row.Values), i*stride
		}
		slices.SortFunc(offsets, func(a, b int) int { return bytes.Compare(keys[a/stride][:], keys[b/stride][:]) })
		axes = append(axes, sortedAxis{slices.Min(axis.Columns), offsets})
	}
	slices.SortFunc(axes, func(a, b sortedAxis) int { return strings.Compare(a.name, b.name) })
	return func(number int) (index int) {
		for _, axis := range axes {
			index += axis.offsets[number%len(axis.offsets)]
			number /= len(axis.offsets)
		}
		return index
	}
}

func (p Product) at(index int) Config {
	if len(p.axes) == 1 {
		return p.axes[0].Rows[index]
	}
	config := Config{Values: make([]string, 0, len(p.Columns.Names))}
	stride := p.Size
	for _, axis := range p.axes {
		stride /= len(axis.Rows)
		row := axis.Rows[index/stride%len(axis.Rows)]
		config.Values, config.Line = append(config.Values, row.Values...), max(config.Line, row.Line)
	}
	return config
}
