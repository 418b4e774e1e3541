package sweep

import (
	"strings"
	"testing"

	"gpushard/internal/host/gpu"
)

func TestUnlikeGPUsAreRefusedOnlyWhereItMatters(t *testing.T) {
	devices := []gpu.Device{{Arch: "gfx942", CUs: 304, Chiplets: 8}, {Arch: "gfx942", CUs: 80, Chiplets: 4}}
	for _, test := range []struct {
		options Options
		refused bool
	}{
		{Options{Compile: "build {arch}", Run: "launch {cus}"}, false},
		{Options{Compile: "build {cus}", Run: "launch"}, true},
		{Options{Run: "launch", Best: "min"}, true},
	} {
		_, err := parseCommands(test.options, input{}, devices)
		if (err != nil) != test.refused || err != nil && !strings.Contains(err.Error(), "--gpus") {
			t.Errorf("%+v: %v", test.options, err)
		}
	}
}
