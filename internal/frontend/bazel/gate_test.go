package bazel

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"gpushard/internal/config"
)

func TestWholePoolTestsWaitForTheOthers(t *testing.T) {
	g := gate{dir: t.TempDir(), cpuTests: 1}
	if err := g.create(); err != nil {
		t.Fatal(err)
	}
	narrow, err := g.lock("narrow", unix.LOCK_SH)
	if err != nil {
		t.Fatal(err)
	}
	// One more than may be deferred: that one alone gets through while a narrow test is under way.
	entered := make(chan error)
	for range maxDeferred + 1 {
		go func() { entered <- g.enter(config.CountAll) }()
	}
	if err := errors.Join(<-entered, g.enter(0)); err != nil {
		t.Fatal(err)
	}
	if _, err := g.takeSeat("deferred-", maxDeferred); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Fatalf("not every other test is waiting: %v", err)
	}
	_ = unix.Close(narrow)
	for range maxDeferred {
		if err := <-entered; err != nil {
			t.Fatal(err)
		}
	}
}
