package environ_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
)

func TestEditsLeaveTheOriginalAlone(t *testing.T) {
	original := environ.Env{"A=1", "AB=2", "A=3", "EMPTY="}
	edited := original.With("A", "4").Without("EMPTY")
	if diff := cmp.Diff(environ.Env{"AB=2", "A=4"}, edited); diff != "" {
		t.Error(diff)
	}
	if original.Get("A") != "3" || !original.Has("EMPTY") || original.Has("B") {
		t.Errorf("lookups in %q are wrong", original)
	}
}
