package metric_test

import (
	"io"
	"math"
	"strings"
	"testing"

	"gpushard/internal/format/metric"
)

func scan(t *testing.T, expression string, writes ...string) (metric.Value, error) {
	t.Helper()
	pattern, err := metric.Compile(expression)
	if err != nil {
		t.Fatal(err)
	}
	scanner := pattern.NewScanner()
	for _, text := range writes {
		if _, err := io.WriteString(scanner, text); err != nil {
			t.Fatal(err)
		}
	}
	return scanner.Value()
}

func TestReadsNumberAndUnit(t *testing.T) {
	for _, test := range []struct{ expression, output, want string }{
		{`time: (\S+)`, "time: 1.5 ms\n", "1.5 ms"},
		{`time: (\S+)`, "time: 1.5ms, ok", "1.5 ms"},
		{`time: (.*)`, "time:   20 \u00b5s\r\n", "20 us"},
		{`time: (\d+)`, "time: 20\u00a0\u03bcs", "20 us"},
		{`time: ([0-9.]+)`, "time: 1.5e-3 s", "0.0015 s"},
		{`time: ([0-9.]+)`, "time: 1,234.5 ns/op", "1234.5 ns"},
		{`time: ([0-9.]+)`, "time: 3.", "3"},
		{`(\d+) ms`, "took 12.5 ms", "12.5 ms"},
		{`\d+ ms`, "took .5 ms", "0.5 ms"},
		{`([\d.]+) s`, "took 1.5e-3 s", "0.0015 s"},
		{`.*(\d+) us`, "t=125 us", "125 us"},
		{`([\d.]+) ns`, "took 1,234.5 ns", "1234.5 ns"},
		{`([\d.]+) ms`, "128,0.5 ms", "0.5 ms"},
		{`([\d.]+) ms`, "gemm,128,234.5 ms", "234.5 ms"},
		{`,([\d.]+) ms`, "128,234.5 ms", "234.5 ms"},
		{`([\d.]+) ms`, "kernel-7 ms", "7 ms"},
		{`([\d.]+) dB`, "gain -3 dB", "-3"},
		{`time \((\w+)\): (\S+)`, "time (ms): 7", "7 ms"},
		{`(gemm|conv) (?P<value>\S+)`, "conv -2", "-2"},
		{`a=(\d+)|b=(\d+)`, "b=4", "4"},
		{`p50 took [\d.]+`, "p50 took 4.5 seconds", "4.5 s"},
		{`n=(\d+)`, "n=12 samples", "12"},
		{`n=(\d+)`, "n=12 s=3", "12"},
		{`n=(\d+)`, "n=12,345,6", "12"},
		{`(\S+ GB/s)`, "900 GB/s", "900"},
		{`^t (\S+)$`, "t nan\nt 1\rt 2\nlater t 3\n", "2"},
		{`time: (\S+)`, "time: \x1b[32m8\x1b[0m ms", "8 ms"},
	} {
		for _, writes := range [][]string{{test.output}, strings.Split(test.output, "")} {
			if got, err := scan(t, test.expression, writes...); err != nil || got.String() != test.want {
				t.Errorf("%s on %q = %v, %v; want %s", test.expression, writes, got, err, test.want)
			}
		}
	}
}

func TestRefusesWhatIsNotOneFiniteNumber(t *testing.T) {
	for output, want := range map[string]string{
		"":           "no line",
		"t 1\nt NaN": "not a finite number",
		"t -inf":     "not a finite number",
		"t 1e999":    "not a finite number",
		"t 1,5 ms":   "ambiguous",
		"t 1,234":    "ambiguous",
		"t 1m30s":    "not one number",
		"t 0x10":     "not one number",
		"t -1 ms":    "cannot be negative",
	} {
		if got, err := scan(t, `t (\S+)`, output); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q = %v, %v; want an error with %q", output, got, err, want)
		}
	}
	for _, output := range []string{"t 1,5 ms", "t -1 ms"} {
		if got, err := scan(t, `(\d+) ms`, output); err == nil {
			t.Errorf("%q = %v from its last digits alone", output, got)
		}
	}
	if _, err := metric.Compile("("); err == nil {
		t.Error("an unclosed group compiled")
	}
}

func TestFindsAMatchAnywhereInALongLine(t *testing.T) {
	for _, edge := range []int{56 << 10, 60 << 10, 64 << 10} {
		for offset := edge - 16; offset < edge+2; offset++ {
			got, err := scan(t, `t=(\d+)`, strings.Repeat(".", offset), "t=123456 ms ", strings.Repeat(".", 70<<10))
			if err != nil || got.String() != "123456 ms" {
				t.Fatalf("at %d: %v, %v", offset, got, err)
			}
		}
	}
}

func TestBaseIsInSeconds(t *testing.T) {
	for unit, want := range map[string]float64{"ns": 2e-9, "us": 2e-6, "ms": 2e-3, "s": 2, "": 2} {
		if got := (metric.Value{Number: 2, Unit: unit}).Base(); got != want {
			t.Errorf("2 %s = %g, want %g", unit, got, want)
		}
	}
}

func FuzzScanner(f *testing.F) {
	f.Add(`t (\S+)`, "t 1.5 ms\n")
	f.Add(`(x*)|\d`, "1,234.5e400 \x1b[m")
	f.Fuzz(func(t *testing.T, expression, output string) {
		if _, err := metric.Compile(expression); err != nil {
			return
		}
		if got, err := scan(t, expression, output); err == nil && (math.IsNaN(got.Number) || math.IsInf(got.Number, 0)) {
			t.Errorf("got %v", got)
		}
	})
}
