package worker

import (
	"bufio"
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"gpushard/internal/host/proc"
)

func openChannel(t *testing.T) (ours *Channel, theirs *os.File) {
	t.Helper()
	conn, theirs, err := proc.SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	ours = NewChannel(conn)
	t.Cleanup(func() { ours.Close(); _ = theirs.Close() })
	return ours, theirs
}

func TestAMessageLargerThanTheSocketArrivesWhole(t *testing.T) {
	ours, file := openChannel(t)
	blob := bytes.Repeat([]byte("\x00\xff\n"), 1<<20)
	go func() { _ = ours.Send("result", strings.Repeat("x", 1<<16), blob, nil) }()
	m, err := readMessage(bufio.NewReader(file))
	if err != nil || len(m.Body) != 1<<16+2 || len(m.Blobs) != 2 || !bytes.Equal(m.Blobs[0], blob) {
		t.Errorf("got a body of %d bytes and %d blobs: %v", len(m.Body), len(m.Blobs), err)
	}
}

func TestAHangUpShowsBeforeTheLastMessageIsReceived(t *testing.T) {
	ours, file := openChannel(t)
	if _, err := file.WriteString("{}\n"); err != nil || ours.HasHungUp() {
		t.Errorf("a waiting message was taken for a hang-up: %v", err)
	}
	if err := file.Close(); err != nil || !ours.HasHungUp() {
		t.Errorf("the hang-up was missed: %v", err)
	}
	if ours.Close(); !ours.HasHungUp() {
		t.Error("our own hang-up was missed")
	}
}

func FuzzReadMessage(f *testing.F) {
	for _, seed := range []string{"{}\n", `{"kind":"ran","sizes":[2,0]}` + "\nab", `{"sizes":[-1]}` + "\n", `{"sizes":[999999999]}` + "\nshort"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := readMessage(bufio.NewReader(bytes.NewReader(data)))
		if err == nil && !slices.EqualFunc(m.Sizes, m.Blobs, func(size int, blob []byte) bool { return size == len(blob) }) {
			t.Fatalf("sizes %v gave %q", m.Sizes, m.Blobs)
		}
	})
}
