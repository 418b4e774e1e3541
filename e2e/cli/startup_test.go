package cli_test

import (
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// One more import in that package would silently put it behind the libraries.
func TestStartupPackageIsInitialisedBeforeTheCostlyLibraries(t *testing.T) {
	trace := harness.Run(t, harness.Dir(t), harness.Env(t).With("GODEBUG", "inittrace=1"), "gpushard", "--version").Want(t, 0).Stderr
	_, later, _ := strings.Cut(trace, "init gpushard/internal/base/startup @")
	for _, library := range []string{"os", "reflect", "google.golang.org/protobuf/internal/impl", "google.golang.org/grpc"} {
		if !strings.Contains(later, "init "+library+" @") {
			t.Errorf("%s is not initialised after startup:\n%s", library, trace)
		}
	}
}
