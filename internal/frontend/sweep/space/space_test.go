package space_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/frontend/sweep/space"
)

func names(columns space.Columns, configs []space.Config) []string {
	var all []string
	for _, config := range configs {
		all = append(all, columns.Name(config.Values))
	}
	return all
}

func utf16LE(text string) string {
	out := "\xff\xfe"
	for _, c := range []byte(text) {
		out += string([]byte{c, 0})
	}
	return out
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	want := []string{"m=1 type=f16", "m=-2 type=i8"}
	for form, text := range map[string]string{
		"clean":              "m,type\n1,f16\n-2,i8\n",
		"BOM and CRLF":       "\ufeffm,type\r\n1,f16\r\n-2,i8",
		"CR":                 "m,type\r1,f16\r-2,i8\r",
		"UTF-16":             utf16LE("m\ttype\r\n1\tf16\r\n-2\ti8\r\n"),
		"semicolons":         "m;type\n1;f16\n-2;i8\n",
		"sep line":           "sep=;\nm;type\n1;f16\n-2;i8\n",
		"blanks, comments":   "# a, \"b\n\nm,type\n , \n1,f16\n  # 3,f32\n-2,i8\n\n",
		"title":              "Shapes\nm,type\n1,f16\n-2,i8\n",
		"title with a comma": "Shapes, March\nm;type\n1;f16\n-2;i8\n",
		"padded title":       "Shapes,\n,\nm,type\n1,f16\n-2,i8\n",
		"margins":            ",m,type,,\n,1,f16,,\n,-2,i8\n",
		"spaces and quotes":  " m , \"type\"\n\"1\" , f16\n-2,\u00a0i8\n",
		"other order":        "type,m\nf16,1\ni8,-2\n",
		"joined files":       "m,type\n1,f16\n\ufeffm,type\n-2,i8\n1, f16\n",
	} {
		for _, wanted := range [][]string{{"m"}, nil} {
			axis, _, err := space.ReadTable(strings.NewReader(text), wanted)
			if diff := cmp.Diff(want, names(space.NewColumns(axis.Columns), axis.Rows)); err != nil || diff != "" {
				t.Errorf("%s, wanting %v: %v\n%s", form, wanted, err, diff)
			}
		}
	}
}

func TestBadTablesNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"m,n\n1,2\n3\n":                  `line 3: no cell for column "n"`,
		"m,n\n1,2\n3,4,5\n":              `line 3: cell 3, "5", has no name`,
		"m,n\n1,\"2\n3,4\n":              "line 2: a cell opens a quote",
		"m,n\n1,2\n3,caf\xe9\n":          "line 3 is not UTF-8",
		"#\nm,m\n1,2\n":                  `line 2: two columns are named "m"`,
		"m,n\n1,2\n#N/A,4\n":             `line 3: column "m" holds the spreadsheet error`,
		"m,n\n":                          "no configurations follow the header on line 1",
		"PK\x03\x04":                     "save it as CSV",
		"":                               "no header",
		"m\n" + strings.Repeat("x", 2e5): "line 2: a value is longer",
	} {
		if _, _, err := space.ReadTable(strings.NewReader(text), []string{"m"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v; want %q", text, err, want)
		}
	}
}

func TestLinesIgnoreSpacingOutsideQuotes(t *testing.T) {
	axis, _, err := space.ReadLines(strings.NewReader("\ufeff-a  1\r\n# no\n\n -a\t1 \n-a 'x y'\n-a 'x  y'\n"))
	want := []string{"-a 1", "-a 'x y'", "-a 'x  y'"}
	if diff := cmp.Diff(want, names(space.NewColumns(axis.Columns), axis.Rows)); err != nil || diff != "" || axis.Repeats != 1 {
		t.Error(err, diff, axis.Repeats)
	}
}

func TestHeadersTakeTheCommandsCase(t *testing.T) {
	axis, _, err := space.ReadTable(strings.NewReader("TYPE,N,n\nf16,1,2\n"), []string{"n", "type"})
	if diff := cmp.Diff([]string{"type", "N", "n"}, axis.Columns); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestDoubtfulLinesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"m,n\nrows,cols\n1,2\n3,4\n":                     `line 2: "rows" is unlike`,
		"m,n\n1,2\n3,4\nTotal,6\n":                       `line 4: "Total" is unlike`,
		"name,m\ngemm,1\nconv,2\nTOTAL,3\n":              `line 4: "TOTAL" is unlike`,
		"name,m\ngemm,1\nconv,2\n,3\n":                   `line 4: "" is unlike`,
		"name,m\ngemm,1\nconv,2\nTotal,3\nAverage,1.5\n": `line 4: "Total" is unlike`,
		"name,m\ngemm,1\nsum,2\nSubtotal,3\nconv,4\n":    `line 4: "Subtotal" is unlike`,
		"m;n\n1;0,5\n":                                   `line 2: "0,5" is passed on`,
	} {
		if _, notes, err := space.ReadTable(strings.NewReader(text), nil); err != nil || len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("%q: %q, %v; want %q", text, notes, err, want)
		}
	}
	for text, want := range map[string]int{
		"My shapes\n-m 1\nconv -m 2\n":           1,
		"My shapes\n-m 1\n":                      1,
		"Shapes for gfx942\nf16 1 2\nf32 3 4\n":  1,
		"Shapes of March 2026\nf16 1\nf32 3\n":   1,
		"m,n\n1,2\n3,4\n":                        1,
		"Tests\nconv/a.mlir\ngemm/b.mlir\n":      1,
		"-m 1 # slow\n-m 2\n":                    1,
		"-m 1 -n 2 -transA\n-m 2\n-m 3\n-m 4 -k": 0,
		"relu\ngelu\ntanh\n":                     0,
	} {
		_, notes, err := space.ReadLines(strings.NewReader(text))
		if err != nil || len(notes) != want || want > 0 && !strings.HasPrefix(notes[0], "line 1:") {
			t.Errorf("%q: %q, %v", text, notes, err)
		}
	}
}

func TestAHeaderMayBeAComment(t *testing.T) {
	for text, want := range map[string][]string{
		"# m,n\n1,2\n3,4\n":                  {"m=1 n=2", "m=3 n=4"},
		"# tuned\n#m\tn\n\n1\t2\n# 3\t4\n":   {"m=1 n=2"},
		"# m\n1\n3\n":                        {"m=1", "m=3"},
		"# m,n\nm,k\n1,2\n":                  {"k=2 m=1"},
		"# m, and some others\nx,y,z\n1,2,3": {"x=1 y=2 z=3"},
	} {
		axis, _, err := space.ReadTable(strings.NewReader(text), []string{"m"})
		if diff := cmp.Diff(want, names(space.NewColumns(axis.Columns), axis.Rows)); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

func grid(t *testing.T, specs ...string) space.Product {
	t.Helper()
	var axes []space.Axis
	for _, spec := range specs {
		axis, err := space.ParseGrid(spec)
		if err != nil {
			t.Fatal(err)
		}
		axes = append(axes, axis)
	}
	product, err := space.NewProduct(axes)
	if err != nil {
		t.Fatal(err)
	}
	return product
}

func TestGrid(t *testing.T) {
	product := grid(t, "b=1, 2,1", `a="x,y",`)
	all, err := product.All()
	if diff := cmp.Diff([]string{"a=x,y b=1", "a= b=1", "a=x,y b=2", "a= b=2"}, names(product.Columns, all)); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for _, spec := range []string{"a", "a=", "=1", `a="1`, "a=1\n2"} {
		if _, err := space.ParseGrid(spec); err == nil {
			t.Errorf("%q was accepted", spec)
		}
	}
}

func TestSample(t *testing.T) {
	sample := func(product space.Product, count int, seed uint64) []string {
		configs, err := product.Sample(count, seed)
		if err != nil {
			t.Fatal(err)
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(names(product.Columns, configs))))
		if len(distinct) != count {
			t.Fatalf("%d distinct configurations, want %d", len(distinct), count)
		}
		return distinct
	}
	product := grid(t, "a=1,2,3,4", "b=1,2,3,4,5")
	small, large := sample(product, 6, 1), sample(product, 19, 1)
	if diff := cmp.Diff(small, sample(grid(t, "b=5,4,3,2,1", "a=2,1,3,4"), 6, 1)); diff != "" {
		t.Errorf("the order of the grid changed the sample:\n%s", diff)
	}
	if slices.Equal(small, sample(product, 6, 2)) {
		t.Error("the seed changed nothing")
	}
	if slices.ContainsFunc(small, func(name string) bool { return !slices.Contains(large, name) }) {
		t.Errorf("%v is not within %v", small, large)
	}

	var specs []string
	for i := range 15 {
		specs = append(specs, fmt.Sprintf("p%d=0,1,2,3,4,5,6,7,8,9", i))
	}
	sample(grid(t, specs...), 100, 1)
	if _, err := grid(t, specs...).All(); err == nil {
		t.Error("10^15 configurations were accepted")
	}
}

func FuzzReadTable(f *testing.F) {
	f.Add("title\nm;n\n1;\"2\n3\"\n")
	f.Add(utf16LE("sep=,\nm,\n1,\n"))
	f.Fuzz(func(t *testing.T, text string) {
		axis, _, err := space.ReadTable(strings.NewReader(text), []string{"m"})
		for _, row := range axis.Rows {
			if err != nil || len(row.Values) != len(axis.Columns) {
				t.Errorf("%q under %q, %v", row.Values, axis.Columns, err)
			}
		}
	})
}
