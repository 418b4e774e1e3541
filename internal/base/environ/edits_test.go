package environ_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
)

func TestUndo(t *testing.T) {
	before := environ.Env{"PATH=/bin", "KEPT=1"}
	after := environ.Env{"PATH=/ours:/bin", "KEPT=1", "PYTHONPATH=/hook", "SEED=7"}
	edits := environ.EditsBetween(before, after)
	for _, c := range []struct{ env, want environ.Env }{
		{after, before},
		{environ.Env{"PATH=/own:/ours:/bin", "PYTHONPATH=/own:/hook", "SEED=8"}, environ.Env{"PATH=/own:/bin", "PYTHONPATH=/own", "SEED=8"}},
		{environ.Env{"PYTHONPATH=/hook:/own"}, environ.Env{"PYTHONPATH=/own"}},
	} {
		if diff := cmp.Diff(slices.Sorted(slices.Values(c.want)), slices.Sorted(slices.Values(edits.Undo(c.env)))); diff != "" {
			t.Error(diff)
		}
	}
	if got := edits.UndoIn("--action_env=PATH=/ours:/bin:/7"); got != "--action_env=PATH=/bin:/7" {
		t.Error(got)
	}
}
