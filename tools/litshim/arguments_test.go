package main

import (
	"slices"
	"strings"
	"testing"
)

func TestFlagsArePartedFromLitsArguments(t *testing.T) {
	for line, want := range map[string]string{
		"-sv --gpus 0,1 --param a=b tests --gpu-exclusive": "--gpus=0,1 --gpu-exclusive | -sv --param a=b tests",
		"--gpu-jobs=2 -j 4 -- --gpu-odd-name":              "--gpu-jobs=2 | -j 4 -- --gpu-odd-name",
		"--gpu-exec --gpus=1 -- ninja --gpus -- x":         "--gpu-exec --gpus=1 | ninja --gpus -- x",
		"--gpu-exec ninja --gpu-jobs":                      "--gpu-exec | ninja --gpu-jobs",
	} {
		a := newArguments()
		err := a.parse(strings.Fields(line))
		if got := strings.Join(slices.Concat(a.own, []string{"|"}, a.rest), " "); err != nil || got != want {
			t.Errorf("%s: got %q, %v", line, got, err)
		}
	}
}

func TestTheStubsPathsAreAbsolute(t *testing.T) {
	a := newArguments()
	err := a.parse(strings.Fields("--gpu-print-stub --gpu-lit lit --gpu-history h --gpu-plan=/p --gpu-cache=grpc://host --gpu-cache c --gpus 0"))
	const want = "--gpu-lit=lit --gpu-history=/absent/h --gpu-plan=/p --gpu-cache=grpc://host --gpu-cache=/absent/c --gpus=0"
	if got := strings.Join(a.forStub("/absent"), " "); err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-v tests", "--gpus", "--gpu-exec -- ninja", "--gpu-= --gpu-heartbeat=-1s", "--gpu-jobs 2 --"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		words, a := strings.Split(line, " "), newArguments()
		if err := a.parse(words); !strings.Contains(line, "--gpu") && (err != nil || !slices.Equal(a.rest, words)) {
			t.Fatalf("lit would get %q: %v", a.rest, err)
		}
	})
}
