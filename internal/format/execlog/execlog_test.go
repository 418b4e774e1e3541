package execlog_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"gpushard/internal/format/execlog"
	"gpushard/internal/format/execlog/logtest"
)

// describer is a Sink that spells out each spawn.
type describer struct {
	paths  []string
	files  [][]string // by Ref, less one
	spawns []string
}

func (d *describer) add(path string, files []string) execlog.Ref {
	d.paths, d.files = append(d.paths, path), append(d.files, files)
	return execlog.Ref(len(d.files))
}

func (d *describer) File(path, content []byte) execlog.Ref {
	return d.add(string(path), []string{fmt.Sprintf("%s@%.4s", path, content)})
}

func (d *describer) Set(members []execlog.Ref) execlog.Ref { return d.add("", d.flatten(members)) }

func (d *describer) Path(file execlog.Ref) []byte {
	if file == 0 {
		return nil
	}
	return []byte(d.paths[file-1])
}

func (d *describer) flatten(refs []execlog.Ref) (files []string) {
	for _, ref := range refs {
		if ref != 0 {
			files = append(files, d.files[ref-1]...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(files)))
}

func (d *describer) Spawn(s *execlog.Spawn) error {
	d.spawns = append(d.spawns, fmt.Sprintf("%s %s %q %s %s %s %s first=%s hit=%t failed=%t cacheable=%t,%t %v %s",
		s.Label, s.Mnemonic, s.Args, s.Env, s.Platform, d.flatten(s.Inputs), d.flatten(s.Outputs), s.FirstOutput,
		s.Hit, s.Failed, s.Cacheable, s.RemoteCacheable, s.Time, s.Runner))
	return nil
}

func read(log []byte) ([]string, execlog.Summary, error) {
	var d describer
	summary, err := execlog.Read(bytes.NewReader(log), &d)
	return d.spawns, summary, err
}

func sample() []logtest.Spawn {
	shared := &logtest.Set{Files: []logtest.File{{Path: "a.h", Content: "a"}}}
	return []logtest.Spawn{{
		Label: "//:a", Mnemonic: "Cc", Args: []string{"cc", "-DA=\"é\"\n"}, Env: []string{"PATH=/bin"}, Platform: []string{"os=linux"},
		Inputs:  logtest.Set{Files: []logtest.File{{Path: "a.cc", Content: "b"}}, Sets: []*logtest.Set{shared}},
		Outputs: []logtest.File{{Path: "a.o", Content: "a"}, {Path: "a.d", Content: "b"}}, Time: 1500 * time.Millisecond, Hit: true,
	}, {
		Label: "//:b", Mnemonic: "Cc", Args: []string{"cc"}, Inputs: logtest.Set{Sets: []*logtest.Set{shared}}, Failed: true, NoRemote: true,
		Runner: "remote",
	}}
}

func TestEveryFormatGivesTheSameSpawns(t *testing.T) {
	want := []string{
		`//:a Cc ["cc" "-DA=\"é\"\n"] [{PATH /bin}] [{os linux}] [a.cc@3e23 a.h@ca97] [a.d@3e23 a.o@ca97] first=a.d hit=true failed=false cacheable=true,true 1.5s `,
		`//:b Cc ["cc"] [] [] [a.h@ca97] [] first= hit=false failed=true cacheable=true,false 0s remote`,
	}
	for _, format := range logtest.Formats {
		got, summary, err := read(logtest.Bytes(format, sample()...))
		if diff := cmp.Diff(want, got); diff != "" || err != nil || summary.Damage != nil || !strings.HasPrefix(string(format), string(summary.Format)) {
			t.Errorf("%s: %+v, %v\n%s", format, summary, err, diff)
		}
	}
}

func TestALogCutAnywhereGivesItsWholeSpawns(t *testing.T) {
	for _, format := range []logtest.Format{logtest.JSON, logtest.Binary} {
		whole, first := logtest.Bytes(format, sample()...), len(logtest.Bytes(format, sample()[0]))
		for size := first + 1; size < len(whole); size++ {
			if got, summary, err := read(whole[:size]); len(got) != 1 || summary.Damage == nil || err != nil {
				t.Fatalf("%s cut at %d: %d spawns, %+v, %v", format, size, len(got), summary, err)
			}
		}
	}
}

func TestLongLogsAndLongEntries(t *testing.T) {
	spawns := make([]logtest.Spawn, 3000)
	for i := range spawns {
		spawns[i] = logtest.Spawn{Mnemonic: "M", Args: []string{"a=" + logtest.Hash(fmt.Sprint(i))}}
	}
	spawns[2900].Args = []string{strings.Repeat("=", 1<<19)}
	want, _, _ := read(logtest.Bytes(logtest.Binary, spawns...))
	for _, format := range []logtest.Format{logtest.JSON, logtest.Compact} {
		log := logtest.Bytes(format, spawns...)
		if got, summary, err := read(log); len(got) != len(spawns) || !slices.Equal(got, want) || summary.Damage != nil || err != nil {
			t.Errorf("%s: %d spawns, %+v, %v", format, len(got), summary, err)
		}
		if got, summary, err := read(log[:len(log)*9/10]); len(got) == 0 || summary.Damage == nil || err != nil {
			t.Errorf("%s, cut: %d spawns, %+v, %v", format, len(got), summary, err)
		}
	}
}

func TestJSONEscapes(t *testing.T) {
	got, _, err := read([]byte(`{"commandArgs":["\ud83d\ude00\/\t\\"],"platform":null,"later":[{"x":[1]}],"mnemonic" : "M"}`))
	if err != nil || len(got) != 1 || !strings.Contains(got[0], `M ["😀/\t\\"]`) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABinaryLogThatStartsWithABrace(t *testing.T) {
	for size := range 123 {
		if log := logtest.Bytes(logtest.Binary, logtest.Spawn{Mnemonic: "M", Args: []string{strings.Repeat("x", size)}}); log[0] == '{' {
			if got, summary, err := read(log); len(got) != 1 || summary.Format != execlog.Binary {
				t.Errorf("got %q, %+v, %v", got, summary, err)
			}
			return
		}
	}
	t.Fatal("no entry was 123 bytes long")
}

func TestRefusals(t *testing.T) {
	encoder, _ := zstd.NewWriter(nil)
	for name, c := range map[string]struct {
		content []byte
		want    error
	}{
		"text":             {[]byte("INFO: Build completed\n"), execlog.ErrNotALog},
		"one-letter lines": {[]byte("a\nb\nc\n"), execlog.ErrNotALog},
		"build events":     {[]byte(`{"id":{"started":{}}}`), execlog.ErrNotALog},
		"zeros":            {make([]byte, 1000), execlog.ErrNotALog},
		"other zstd":       {encoder.EncodeAll([]byte("some text"), nil), execlog.ErrNotALog},
		"a huge entry":     {append(protowire.AppendVarint(nil, execlog.MaxRecordBytes+1), '\n'), execlog.ErrTooLarge},
	} {
		if _, _, err := read(c.content); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	broken := errors.New("broken disk")
	if _, err := execlog.Read(io.MultiReader(strings.NewReader("{"), iotest.ErrReader(broken)), &describer{}); !errors.Is(err, broken) {
		t.Errorf("a read error became %v", err)
	}
}

func FuzzRead(f *testing.F) {
	for _, format := range logtest.Formats {
		f.Add(logtest.Bytes(format, sample()...), false)
	}
	decoder, _ := zstd.NewReader(nil)
	entries, _ := decoder.DecodeAll(logtest.Bytes(logtest.Compact, sample()...), nil)
	f.Add(entries, true)
	encoder, _ := zstd.NewWriter(nil)
	f.Fuzz(func(t *testing.T, log []byte, compress bool) {
		if compress {
			log = encoder.EncodeAll(log, nil)
		}
		if _, _, err := read(log); err != nil && !errors.Is(err, execlog.ErrNotALog) && !errors.Is(err, execlog.ErrTooLarge) {
			t.Error(err)
		}
	})
}
