package lease_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/host/lease"
)

var wholeGPU = lease.Request{Name: "whole", Count: 1, Slots: 1}

func newDir(t *testing.T) lease.Dir {
	t.Parallel()
	return lease.Dir{Path: filepath.Join(t.TempDir(), "leases")}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func acquire(t *testing.T, dir lease.Dir) *lease.Lease {
	t.Helper()
	held, err := dir.Acquire(t.Context(), wholeGPU, hostOf(1), func(lease.Wait) { t.Error("it had to wait") })
	must(t, err)
	t.Cleanup(held.Release)
	return held
}

// enqueue returns once a request waits. The channel gives its outcome.
func enqueue(ctx context.Context, t *testing.T, dir lease.Dir) (lease.Wait, <-chan error) {
	t.Helper()
	waits, done := make(chan lease.Wait, 1), make(chan error, 1)
	go func() {
		held, err := dir.Acquire(ctx, wholeGPU, hostOf(1), func(wait lease.Wait) { waits <- wait })
		if err == nil {
			held.Release()
		}
		done <- err
	}()
	select {
	case wait := <-waits:
		return wait, done
	case err := <-done:
		t.Fatalf("it did not wait: %v", err)
		return lease.Wait{}, nil
	}
}

// awaitTickets polls, since a repair is announced to nobody.
func awaitTickets(t *testing.T, dir lease.Dir, want int) []*lease.Ticket {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		tickets, err := dir.Tickets(t.Context())
		must(t, err)
		if len(tickets) == want {
			return tickets
		}
	}
	t.Fatalf("there never were %d tickets", want)
	return nil
}

func TestAReleaseGrantsForTheWaiter(t *testing.T) {
	dir := newDir(t)
	held := acquire(t, dir)
	wait, done := enqueue(t.Context(), t, dir)
	if wait.Obstacle != lease.GPUsFull || len(wait.Holders) != 1 || wait.Holders[0].Name != "whole" {
		t.Errorf("got %+v", wait)
	}
	held.Release()
	must(t, <-done)
	if left, _ := filepath.Glob(filepath.Join(dir.Path, "*.ticket")); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestAWaiterThatGivesUpLeavesTheQueue(t *testing.T) {
	dir := newDir(t)
	acquire(t, dir)
	ctx, cancel := context.WithCancel(t.Context())
	_, done := enqueue(ctx, t, dir)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if tickets, _ := dir.Tickets(t.Context()); len(tickets) != 1 {
		t.Errorf("%d tickets are left", len(tickets))
	}
}

func TestDamageRepairsItself(t *testing.T) {
	for name, damage := range map[string]func(string) error{
		"garbage":   func(path string) error { return os.WriteFile(path, []byte("\x00{\n\n\n\n\xff"), 0) },
		"truncated": func(path string) error { return os.Truncate(path, 0) },
		"mode":      func(path string) error { return os.Chmod(path, 0o644) },
		"deleted":   os.Remove,
		"directory": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := newDir(t)
			held := acquire(t, dir)
			files, _ := filepath.Glob(filepath.Join(dir.Path, "*"))
			for _, file := range files {
				must(t, damage(file))
			}
			if name == "deleted" || name == "directory" {
				awaitTickets(t, dir, 1) // nobody can know of the holder until it is back
			}
			_, done := enqueue(t.Context(), t, dir)
			if tickets := awaitTickets(t, dir, 2); tickets[0].Holds() == tickets[1].Holds() {
				t.Errorf("want one holder and one waiter, got %+v and %+v", tickets[0], tickets[1])
			}
			held.Release()
			must(t, <-done)
		})
	}
}

func TestPlantedFilesAreNeverWrittenThrough(t *testing.T) {
	for name, plant := range map[string]func(victim, path string) error{
		"symlink":   os.Symlink,
		"hard link": os.Link,
		"fifo":      func(_, path string) error { return unix.Mkfifo(path, 0o666) },
		"folder":    func(_, path string) error { return os.MkdirAll(filepath.Join(path, "sub"), 0o777) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := newDir(t)
			must(t, dir.Check())
			victim := filepath.Join(t.TempDir(), "victim")
			must(t, os.WriteFile(victim, []byte("mine"), 0o600))
			for _, file := range []string{"gpushard.state", "gpushard.mutex-holder", "gpushard.new", "gpushard.quarantine.v1", "0123456789abcdef.ticket"} {
				must(t, plant(victim, filepath.Join(dir.Path, file)))
			}
			acquire(t, dir).Release()
			must(t, dir.Quarantine(t.Context(), lease.Quarantine{GPU: "0", Until: time.Now().Add(time.Hour)}))
			entries, _ := dir.Quarantined()
			content, _ := os.ReadFile(victim)
			info, _ := os.Stat(victim)
			if string(content) != "mine" || info.Mode().Perm() != 0o600 || len(entries) != 1 {
				t.Errorf("the victim holds %q with mode %v, and %d GPUs are quarantined", content, info.Mode(), len(entries))
			}
		})
	}
}

func TestAForgedGrantCannotLeaveThePool(t *testing.T) {
	dir := newDir(t)
	held := acquire(t, dir)
	waits, got := make(chan lease.Wait, 1), make(chan []string)
	go func() {
		second, _ := dir.Acquire(t.Context(), wholeGPU, hostOf(1), func(wait lease.Wait) { waits <- wait })
		gpus := second.GPUs()
		second.Release() // before the test can end and remove the folder
		got <- gpus
	}()
	<-waits
	file, err := os.OpenFile(filepath.Join(dir.Path, awaitTickets(t, dir, 2)[1].ID+".ticket"), os.O_APPEND|os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteString(`{"gpus":["$(evil)"]}` + "\n")
	must(t, err)
	held.Release()
	if gpus := <-got; len(gpus) != 1 || gpus[0] != "0" {
		t.Errorf("got %q", gpus)
	}
}

func TestQuarantineFailsWaitersAndExpires(t *testing.T) {
	dir := newDir(t)
	held := acquire(t, dir)
	_, done := enqueue(t.Context(), t, dir)
	must(t, dir.Quarantine(t.Context(), lease.Quarantine{GPU: "0", Until: time.Now().Add(time.Hour)}))
	if err := <-done; !errors.Is(err, lease.ErrQuarantined) {
		t.Fatal(err)
	}
	held.Release()
	must(t, dir.ClearQuarantine(t.Context(), "0"))
	must(t, dir.Quarantine(t.Context(), lease.Quarantine{GPU: "0", Until: time.Now()}))
	acquire(t, dir)
}

func TestAStuckMutexIsNamedAndNotStolen(t *testing.T) {
	dir := newDir(t)
	locked, notices := make(chan struct{}), make(chan string, 1)
	go func() {
		_ = lease.Record[int]{Name: "slowly"}.Edit(t.Context(), dir, func(*int) {
			close(locked)
			if notice := <-notices; !strings.Contains(notice, "editing slowly") || !strings.Contains(notice, "kill -CONT") {
				t.Errorf("got %q", notice)
			}
		})
	}()
	<-locked
	acquire(t, lease.Dir{Path: dir.Path, Notify: func(message string) { notices <- message }})
}

func TestTheTokenTellsDirectoriesApart(t *testing.T) {
	dir, other := newDir(t), lease.Dir{Path: t.TempDir()}
	token, err := dir.Token()
	must(t, err)
	must(t, dir.CheckToken(token))
	if err := other.CheckToken(token); err == nil || !strings.Contains(err.Error(), "--sandbox_writable_path="+other.Path) {
		t.Errorf("got %v", err)
	}
}

func FuzzLiveTicket(f *testing.F) {
	f.Add("wait gpushard ticket 1\n{\"count\":1,\"slots\":2}\n[{\"id\":\"0\"}]\n")
	f.Add("rung gpushard ticket 1\n{\"count\":1,\"slots\":1}\nnull\n{\"gpus\":[\"0\"]}\n")
	f.Add("wait gpushard ticket 1\n{\"count\":0,\"slots\":1}\n[]\n{\"gp")
	f.Fuzz(func(t *testing.T, content string) {
		dir := lease.Dir{Path: t.TempDir()}
		file, err := os.Create(filepath.Join(dir.Path, "0123456789abcdef.ticket"))
		must(t, err)
		_, err = file.WriteString(content)
		must(t, errors.Join(err, file.Chmod(0o666), unix.Flock(int(file.Fd()), unix.LOCK_EX)))
		_, err = dir.Tickets(t.Context())
		must(t, errors.Join(err, unix.Flock(int(file.Fd()), unix.LOCK_UN), file.Close()))
		acquire(t, dir)
	})
}
