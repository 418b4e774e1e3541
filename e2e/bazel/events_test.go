package bazel_test

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpushard/e2e/harness"
	"gpushard/internal/format/bep"
)

// bothFormsOfEvents holds the binary events, which gpushard asks for, to the JSON of the same command.
func (w *workspace) bothFormsOfEvents(t *testing.T) {
	w.write(t, "events/BUILD", `load("//:script.bzl", "script_test")
genrule(name = "broken", outs = ["out"], cmd = "exit 1")
script_test(name = "unbuilt", data = [":broken"])
script_test(name = "unanalysed", data = ["//absent:file"])
script_test(name = "fails", script = "exit 1", tags = ["gpu"])
script_test(name = "sharded", script = 'touch "$TEST_SHARD_STATUS_FILE"', shard_count = 2)`)
	w.gpushard(t, "test -k //events:all //absent:all --build_event_json_file=events.json --build_event_binary_file=events.bin "+
		"--nobuild_event_json_file_path_conversion --nobuild_event_binary_file_path_conversion").Want(t, 1)
	want, err := bep.ReadFile(filepath.Join(w.dir, "events.json"))
	if err != nil {
		t.Fatal(err)
	}
	binary := []byte(harness.ReadFile(t, filepath.Join(w.dir, "events.bin")))
	got, err := bep.Read(bytes.NewReader(binary))
	// Each file has its own order for events that happen at once.
	byLabel := cmpopts.SortSlices(func(a, b *bep.Target) bool { return a.Label < b.Label })
	byShard := cmpopts.SortSlices(func(a, b bep.TestResult) bool { return a.Shard < b.Shard })
	if diff := cmp.Diff(want, got, byLabel, byShard); err != nil || diff != "" || len(want.Targets) < 5 {
		t.Errorf("%d targets, %v:\n%s", len(want.Targets), err, diff)
	}
	if torn, err := bep.Read(bytes.NewReader(binary[:len(binary)-1])); err != nil || !torn.Torn {
		t.Errorf("a torn file gave %+v, %v", torn, err)
	}
}
