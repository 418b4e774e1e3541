package ninja_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/format/ninja"
)

func TestLogKeepsEachOutputsLastRunAndSkipsATornLine(t *testing.T) {
	got, err := ninja.ReadLog(strings.NewReader("# ninja log v5\n0\t10\t1\ta b.o\tff\n5\t255\t7\ta b.o\tff\n3\t4\t9\tc"))
	want := map[string]ninja.Built{"a b.o": {Took: 250 * time.Millisecond, At: time.Unix(0, 7), Line: 1}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, and (-want +got):\n%s", err, diff)
	}
	if _, err := ninja.ReadLog(strings.NewReader("other\n")); err == nil {
		t.Error("another file passed for a log")
	}
}

func TestDepsStopAtDamage(t *testing.T) {
	record := func(numbers ...uint32) string {
		data, _ := binary.Append(nil, binary.LittleEndian, numbers)
		return string(data)
	}
	const isDeps = 1 << 31
	sound := ninja.DepsHeader + record(8) + "a.o\x00" + record(^uint32(0), 8) + "a.h\x00" + record(^uint32(1), isDeps|16, 0, 0, 0, 1)
	for name, tail := range map[string]string{
		"none": "", "cut": record(isDeps|16, 0), "unknown input": record(isDeps|16, 0, 0, 0, 9),
		"unknown output": record(isDeps|12, 9, 0, 0), "huge": record(1 << 30), "short": record(isDeps|4, 0),
	} {
		got, err := ninja.ReadDeps(strings.NewReader(sound+tail), func(string) bool { return true })
		want := ninja.Deps{Paths: []string{"a.o", "a.h"}, Inputs: map[string][]uint32{"a.o": {1}}}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, and (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestWords(t *testing.T) {
	got := ninja.Command{Line: `cc  -I"/a b" "-DX=\"y z\"" -DQ=\"r\" '$x\'`}.Words()
	if diff := cmp.Diff([]string{"cc", "-I/a b", `-DX="y z"`, `-DQ="r"`, `$x\`}, got); diff != "" {
		t.Error(diff)
	}
}
