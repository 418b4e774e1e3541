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
		{`n=(\d+)`, "n=12 345", "12"},
		{`n=(\d+)`, "n=12 3456 ns", "12"},
		{`n=(\d+) \d+`, "n=12 345 ns", "12"},
		{`(\d+) ns`, "gemm 128 200 ns", "200 ns"},
		{`(\d+) ns`, "n=128 200 ns", "200 ns"},
		{`n: \d+ (\d+) ns`, "n: 128 200 ns", "200 ns"},
		{`n=(\d+)`, "n=12 s=3", "12"},
		{`n=(\d+)`, "n=12,345,6", "12"},
		{`(\S+ GB/s)`, "900 GB/s", "900 GB/s"},
		{`rate=(\S+)`, "rate=1.82T/s items=3", "1.82 T/s"},
		{`rate=([\d.]+)`, "rate=926.1Gi/s", "926.1 Gi/s"},
		{`rate=([\d.]+)`, "rate=1.2k tokens/s", "1.2 k/s"},
		{`rate=([\d.]+)`, "rate=1.2 s/it", "1.2 s"},
		{`([\d.]+) TFlops`, "1.19 ms, 107.9 TFlops, 79 GB/s", "107.9 TFLOP/s"},
		{`(\w+): (\S+)`, "GFLOPS: 12", "12 GFLOP/s"},
		{`size (.*)`, "size 3 KiB", "3 KiB"},
		{`took (.*)`, "took 3 fortnights", "3 fortnights"},
		{`took (\S+)`, "took 50 min", "50 min"},
		{`mean (\S+)`, "mean 5 min 3 max: 9", "5"},
		{`rate (\S+)`, "rate 1.8 TMACs", "1.8 TMACs"},
		{`rate (\S+)`, "rate 1.8 PASSED", "1.8"},
		{`rate (\S+)`, "rate 1.2 GB/ms", "1.2 GB/ms"},
		{`rate (\S+)`, "rate 12 queries/min", "12 queries/min"},
		{`rate (\S+)`, "rate 90 fps", "90 /s"},
		{`used (\S+)`, "used 3 MB/op", "3 MB/op"},
		{`used (\S+)`, "used 2 gb", "2 gb"},
		{`used (\S+)`, "used 900 mJ", "900 mJ"},
		{`took (\S+)`, "took 2 Seconds", "2 s"},
		{`took (\S+)`, "took 2 src/a.cc", "2"},
		{`([\d.]+) ms`, "threads:16:128.5 ms", "128.5 ms"},
		{`:([\d.]+) ms`, "gpu 0:12.5 ms", "12.5 ms"},
		{`speedup (\S+)x`, "speedup 2.5x", "2.5"},
		{`(?P<name>\S+) +(\S+ us)`, "k 12 us", "12 us"},
		{`(?P<name>\S+) .* us`, "BM_gemm/128 12 us", "12 us"},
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
		"t 12q":      "not a known unit",
		"t 12m":      "not a known unit",
		"t 9G/min":   "not a known unit",
		"t 1e305T":   "not a finite number",
		"t -1 ms":    "cannot be negative",
	} {
		if got, err := scan(t, `t (\S+)`, output); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q = %v, %v; want an error with %q", output, got, err, want)
		}
	}
	for _, output := range []string{"t 1,5 ms", "t -1 ms", "real 1m30 ms", "real 1m 30 ms", "real 1:30 ms"} {
		if got, err := scan(t, `(\d+) ms`, output); err == nil {
			t.Errorf("%q = %v from its last digits alone", output, got)
		}
	}
	for _, output := range []string{"t 1:58.05", "t 1:02:05", "t 1 min 55 s"} {
		if got, err := scan(t, `t ([\d.]+)`, output); err == nil {
			t.Errorf("%q = %v from its first part alone", output, got)
		}
	}
	for _, output := range []string{"t: 1 200 ns", "t: 1 200 000.5 ns", "t: 1\u202f200 ns", "t: 1\u00a0200 ns", "t: 1'200 ns", "t: 1_200 ns"} {
		for _, expression := range []string{`t: (\S+)`, `t: ([\d.]+)`, `t: (.*)`, `([\d.]+) ns`, `[\d.]+ ns`} {
			if got, err := scan(t, expression, output); err == nil || !strings.Contains(err.Error(), "one number or several") {
				t.Errorf("%s on %q = %v, %v", expression, output, got, err)
			}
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

func TestPrefixesAreConverted(t *testing.T) {
	for text, want := range map[string]metric.Value{
		"2k": {Number: 2e3, Unit: ""}, "2M/s": {Number: 2e6, Unit: "/s"}, "2Ti/s": {Number: 2 << 40, Unit: "/s"}, "2 items/s": {Number: 2, Unit: "/s"}, "2/s": {Number: 2, Unit: "/s"},
		"2 KB": {Number: 2e3, Unit: "B"}, "2MiB": {Number: 2 << 20, Unit: "B"}, "2 GB/sec": {Number: 2e9, Unit: "B/s"}, "2 Gbps": {Number: 2e9, Unit: "bit/s"}, "2 Gb/s": {Number: 2e9, Unit: "bit/s"},
		"2 TFLOPS": {Number: 2e12, Unit: "FLOP/s"}, "2gflops": {Number: 2e9, Unit: "FLOP/s"}, "2 PFLOP/s": {Number: 2e15, Unit: "FLOP/s"}, "2 TOPS": {Number: 2e12, Unit: "/s"},
		"2 MHz": {Number: 2e6, Unit: "Hz"}, "2%": {Number: 2, Unit: "%"}, "2 Mtokens/s": {Number: 2e6, Unit: "/s"}, "2 kernels/s": {Number: 2, Unit: "kernels/s"},
	} {
		got, err := scan(t, `t=([\d.]+)`, "t="+text)
		if err != nil || got.Base() != want.Number || got.BaseUnit() != want.Unit {
			t.Errorf("%s = %v %s, %v; want %v", text, got.Base(), got.BaseUnit(), err, want)
		}
	}
}

func TestLinesOfDifferentNamesAreNoticed(t *testing.T) {
	pattern, _ := metric.Compile(`(\S+) us`)
	for output, want := range map[string]bool{
		"BM_gemm 12 us\nBM_attn 3 us":                  true,
		"BM_gemm/128 12 us\nBM_gemm/256 3 us":          true,
		"[10:01] run 1: 12 us\n[10:02] run 2: 1300 us": false,
		"12 us gemm\n3 us attn":                        true,
		"BM_gemm 12 us cpu 11 us":                      false,
	} {
		scanner := pattern.NewScanner()
		_, _ = io.WriteString(scanner, output)
		if scanner.Flush(); (scanner.Ambiguity() != "") != want {
			t.Errorf("%q: got %q", output, scanner.Ambiguity())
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
