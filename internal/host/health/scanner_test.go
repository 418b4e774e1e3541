package health

import (
	"slices"
	"strings"
	"testing"

	"gpushard/internal/config"
	"gpushard/internal/result"
)

func classifyInPieces(patterns Patterns, output string, size int) (result.Cause, string) {
	scanner := NewScanner(patterns)
	for piece := range slices.Chunk([]byte(output), size) {
		_, _ = scanner.Write(piece)
	}
	return Classify(scanner)
}

func TestClassify(t *testing.T) {
	patterns, err := CompilePatterns([]config.Pattern{
		{Regex: `^ring \w+ stalled$`, Cause: result.CauseDevice},
		{Regex: `expected: GPU Hang`, Cause: result.CauseTest},
	})
	if err != nil {
		t.Fatal(err)
	}
	const fault = "Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x2. Reason: "
	for output, want := range map[string]result.Cause{
		"assertion failed\n": result.CauseTest,
		"HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang\n": result.CauseDevice,
		fault + "DRAM ECC failure.":                                         result.CauseDevice,
		fault + "Page not present or supervisor privilege.\nout of memory":  result.CauseTest,
		"cudaMalloc: out of memory\n":                                       result.CauseCrowding,
		"RESOURCE_EXHAUSTED: Out of memory while trying to allocate":        result.CauseCrowding,
		"hipErrorNoDevice: no ROCm-capable device is detected\r\n":          result.CauseSetup,
		"a\r\nring gfx stalled\r\n":                                         result.CauseDevice,
		"ring gfx stalled, and went on\n":                                   result.CauseTest,
		"expected: GPU Hang\n":                                              result.CauseTest,
	} {
		for _, size := range []int{1, 7, 1 << 20} {
			if got, _ := classifyInPieces(patterns, output, size); got != want {
				t.Errorf("%q in pieces of %d: got %s, want %s", output, size, got, want)
			}
		}
	}
}

func TestEveryMessageIsFoundAtEveryOffset(t *testing.T) {
	for _, message := range messages {
		if message.source == "" {
			t.Errorf("%q has no source", message.text)
		}
		for _, offset := range []int{0, 1, 2, 3, 4, 5, maxLine - 3, 5*maxLine - 7} {
			output := strings.Repeat("x", offset) + message.text + strings.Repeat("y", offset)
			cause, line := classifyInPieces(nil, output, 4096)
			if cause != causes[message.sign] || !strings.Contains(line, message.text) || len(line) > maxQuote {
				t.Errorf("%q at %d: got %s, %q", message.text, offset, cause, line)
			}
		}
	}
}

func TestAnEndlessLineTakesBoundedMemory(t *testing.T) {
	scanner := NewScanner(nil)
	_, _ = scanner.Write(make([]byte, 16<<20))
	if cap(scanner.pending) > 1<<20 {
		t.Errorf("it holds %d bytes", cap(scanner.pending))
	}
}

func FuzzScannerAgreesWithPlainSearch(f *testing.F) {
	f.Add("ab GPU Hang\nout of memory", uint8(3))
	f.Fuzz(func(t *testing.T, output string, size uint8) {
		if slices.ContainsFunc(notOfTheGPU[:], func(mark string) bool { return strings.Contains(output, mark) }) {
			t.Skip("a plain search knows no exceptions")
		}
		want := signNone
		for _, message := range messages {
			if strings.Contains(output, message.text) {
				want = max(want, message.sign)
			}
		}
		if got, _ := classifyInPieces(nil, output, int(size)+1); got != causes[want] {
			t.Errorf("got %s, want %s", got, causes[want])
		}
	})
}

func FuzzIndexOfPassAgreesWithPlainSearch(f *testing.F) {
	for _, seed := range []string{"", "OK ] ", casePassed, "[ OK ] OK ] " + casePassed + casePassed, casePassed[1:], "x" + casePassed[:len(casePassed)-1]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, want := indexOfPass([]byte(text)), strings.Index(text, casePassed); got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	})
}
