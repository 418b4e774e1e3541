package bazel

import (
	"slices"
	"strings"
	"testing"

	"gpushard/internal/format/bazelrc"
)

func TestChainUsersWrapper(t *testing.T) {
	for _, c := range []struct {
		values                  []string
		flag, label, note, fail string
	}{
		{flag: ""},
		{values: []string{"valgrind", ""}, flag: ""},
		{values: []string{"//build_tools/rocm:parallel_gpu_execute"}, note: "replacing"},
		{values: []string{"bash ci/parallel_gpu_execute.sh"}, note: "replacing"},
		{values: []string{"/jax/build/parallel_accelerator_execute.sh timeout 5"}, flag: " timeout 5", note: "replacing"},
		{values: []string{"//t:asan //t:parallel_gpu_execute"}, flag: " ../gpushard.chained", label: "//t:asan", note: "replacing"},
		{values: []string{"//t:asan_parallel_gpu_execute"}, flag: " ../gpushard.chained", label: "//t:asan_parallel_gpu_execute", note: "inside"},
		{values: []string{"@gpushard//tools/gpushard"}, note: "replacing"},
		{values: []string{"/bin/gpushard run --count 2 --"}, fail: "give its flags to this command"},
		{values: []string{`env "A=it's so" $HOME ''`}, flag: ` env 'A=it'\''s so' $HOME ''`, note: "inside each lease"},
		{values: []string{"@tools//:wrap -v"}, flag: " ../gpushard.chained -v", label: "@tools//:wrap", note: "inside each lease"},
		{values: []string{"//t:wrap", "@@gpushard_wrapper//:wrapper run -- ../gpushard.chained"}, flag: " ../gpushard.chained", label: "//t:wrap", note: "inside"},
		{values: []string{"//t:gpushard_wrapper"}, flag: " ../gpushard.chained", label: "//t:gpushard_wrapper", note: "inside"},
		{values: []string{`echo "open`}, fail: "not closed"},
	} {
		var options bazelrc.Options
		for _, value := range c.values {
			options = append(options, bazelrc.Option{Name: "run_under", Value: value})
		}
		got, err := chainUsersWrapper(options)
		if c.fail != "" {
			if err == nil || !strings.Contains(err.Error(), c.fail) {
				t.Errorf("%q: error %v, want one with %q", c.values, err, c.fail)
			}
			continue
		}
		if flag := got.runUnder("W run"); err != nil || flag != "--run_under=W run --"+c.flag || got.label != c.label ||
			!strings.Contains(got.note, c.note) || (got.note == "") != (c.note == "") {
			t.Errorf("%q: got %q, %+v, %v", c.values, flag, got, err)
		}
	}
}

func FuzzWordsSurviveQuoting(f *testing.F) {
	for _, seed := range []string{`a b`, `"a\"b" 'c\' d\ e`, `'' "\x"`, `\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		words, err := splitWords(text)
		if err != nil {
			return
		}
		again, err := splitWords(chain{words: words}.runUnder("W run"))
		if err != nil || !slices.Equal(again[3:], words) {
			t.Errorf("%q became %q, %v", words, again, err)
		}
	})
}
