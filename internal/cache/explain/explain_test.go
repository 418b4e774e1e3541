package explain

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/execlog/logtest"
)

type (
	spawn = logtest.Spawn
	file  = logtest.File
)

const bin = "bazel-out/k8-opt/bin/"

// pipeline is a compile, a link and a test that take 1, 2 and 4 seconds, and the step that writes the test's XML.
func pipeline() []spawn {
	object, binary := file{Path: bin + "a.o", Content: "object"}, file{Path: bin + "a", Content: "binary"}
	xml := []file{{Path: "bazel-out/k8-opt/testlogs/test/test.xml"}}
	return []spawn{
		{
			Label: "//:a", Mnemonic: "Cc", Args: []string{"cc", "-O2", "-I/work/one/include", "a.cc"}, Time: time.Second,
			Inputs:  logtest.Set{Files: []file{{Path: "a.cc", Content: "source"}, {Path: "external/llvm/cc", Content: "19"}}},
			Outputs: []file{object},
		},
		{Label: "//:bin", Mnemonic: "Link", Args: []string{"ld"}, Time: 2 * time.Second, Inputs: logtest.Set{Files: []file{object}}, Outputs: []file{binary}},
		{
			Label: "//:test", Mnemonic: "TestRunner", Args: []string{"test"}, Time: 4 * time.Second, Outputs: xml,
			Inputs: logtest.Set{Files: []file{{Path: bin + "test.runfiles/_main/a", Content: binary.Content}}},
		},
		{Label: "//:test", Mnemonic: "TestRunner", Args: []string{"tools/generate-xml.sh", "4"}, Outputs: xml},
	}
}

// rebuild gives the compile another output, and so the link too.
func rebuild(s []spawn) {
	s[0].Outputs[0].Content, s[1].Inputs.Files[0].Content = "object 2", "object 2"
	s[1].Outputs[0].Content, s[2].Inputs.Files[0].Content = "binary 2", "binary 2"
	s[3].Args[1] = "5"
}

func hit(s []spawn) {
	for i := range s {
		s[i].Hit = true
	}
}

func fingerprintOf(t *testing.T, format logtest.Format, spawns []spawn) *fingerprint.Build {
	t.Helper()
	build, err := fingerprint.Read(bytes.NewReader(logtest.Bytes(format, spawns...)))
	if err != nil {
		t.Fatal(err)
	}
	return build
}

func causesOf(t *testing.T, build, earlier *fingerprint.Build, ask AskCache) (causes []string) {
	t.Helper()
	explanation, err := Explain(build, earlier, ask)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range explanation.Causes {
		causes = append(causes, strings.TrimSpace(fmt.Sprintf("%s %s: %d, %gs %s %s", c.Kind, c.Subject, c.Actions, c.Seconds, c.Old, c.New)))
	}
	return causes
}

func TestChangesAreTracedToTheirRoots(t *testing.T) {
	for name, c := range map[string]struct {
		edit func([]spawn)
		want []string
	}{
		"source":    {func(s []spawn) { s[0].Inputs.Files[0].Content = "x"; rebuild(s) }, []string{"source a.cc: 4, 7s"}},
		"toolchain": {func(s []spawn) { s[0].Inputs.Files[1].Content = "x"; rebuild(s) }, []string{"toolchain external/llvm/cc: 4, 7s"}},
		"flag":      {func(s []spawn) { s[0].Args[1] = "-O3"; rebuild(s) }, []string{"args -O3: 4, 7s -O2 -O3"}},
		"order":     {func(s []spawn) { slices.Reverse(s[0].Args); hit(s[1:]) }, []string{"args order of arguments: 1, 1s"}},
		"path": {
			func(s []spawn) { s[0].Args[2] = "-I/work/two/include"; hit(s[1:]) },
			[]string{"absolute-path /work/two: 1, 1s /work/one /work/two"},
		},
		"unstable output of a hit": {func(s []spawn) { rebuild(s); hit(s[:1]) }, []string{"nondeterministic //:a: 3, 6s"}},
		"two causes": {
			func(s []spawn) { s[0].Platform = []string{"pool=b"}; s[1].Env = []string{"LANG=C"}; rebuild(s) },
			[]string{"platform pool: 4, 7s (unset) b", "env LANG: 3, 6s (unset) C"},
		},
		"a new source on the command line": {
			func(s []spawn) {
				s[0].Args, s[0].Inputs.Files = append(s[0].Args, "b.cc"), append(s[0].Inputs.Files, file{Path: "b.cc"})
				rebuild(s)
			},
			[]string{"source b.cc: 4, 7s"},
		},
		"an input gone": {func(s []spawn) { s[0].Inputs.Files = s[0].Inputs.Files[1:]; hit(s[1:]) }, []string{"source a.cc: 1, 1s"}},
		"a new edge": {
			func(s []spawn) {
				s[1].Inputs.Files = append(s[1].Inputs.Files, s[0].Inputs.Files[0])
				hit(s[:1])
				hit(s[2:])
			},
			[]string{"source //:bin: 1, 2s"},
		},
		"configuration": {
			func(s []spawn) { s[0].Outputs[0].Path = "bazel-out/k8-dbg/bin/a.o"; s[0].Salt = "dbg"; hit(s[1:]) },
			[]string{"args configuration: 1, 1s k8-opt k8-dbg"},
		},
		"new action":  {func(s []spawn) { s[0].Label = "//:b"; rebuild(s) }, []string{"new //:b: 4, 7s"}},
		"uncacheable": {func(s []spawn) { hit(s[:2]); s[2].Uncacheable = true }, []string{"uncacheable //:test: 2, 4s"}},
		"only XML":    {func(s []spawn) { hit(s[:3]) }, []string{"uncacheable test.xml: 1, 0s"}},
		"no producer": {
			func(s []spawn) { s[1].Inputs.Files[0].Content = "x"; s[0].Outputs = nil; hit(s[:1]); hit(s[2:]) },
			[]string{"unknown " + bin + "a.o: 1, 2s"},
		},
		"nothing": {func([]spawn) {}, []string{"unknown same key: 4, 7s"}},
	} {
		for _, format := range logtest.Formats {
			now := pipeline()
			c.edit(now)
			if diff := cmp.Diff(c.want, causesOf(t, fingerprintOf(t, format, now), fingerprintOf(t, format, pipeline()), nil)); diff != "" {
				t.Errorf("%s in %s:\n%s", name, format, diff)
			}
		}
	}
}

func TestACopyIsNotTheOriginOfWhatItCopies(t *testing.T) {
	for _, format := range logtest.Formats {
		old, now := pipeline(), pipeline()
		rebuild(now)
		for _, s := range [][]spawn{old, now} {
			s[0].Inputs.Files[0] = file{Path: bin + "written", Content: s[0].Outputs[0].Content}
		}
		got := causesOf(t, fingerprintOf(t, format, now), fingerprintOf(t, format, old), nil)
		if diff := cmp.Diff([]string{"unknown " + bin + "written: 4, 7s"}, got); diff != "" {
			t.Errorf("%s:\n%s", format, diff)
		}
	}
}

func TestAnEditedBuildFileIsNoWaste(t *testing.T) {
	build := func(written, flag, rules string) *fingerprint.Build {
		spawns, workspace := pipeline()[:2], t.TempDir()
		spawns[0].Args[1] = flag
		spawns[1].Inputs.Files = append(spawns[1].Inputs.Files, file{Path: bin + "written", Content: written})
		if err := os.WriteFile(filepath.Join(workspace, "BUILD.bazel"), []byte(rules), 0o666); err != nil {
			t.Fatal(err)
		}
		build := fingerprintOf(t, logtest.Compact, spawns)
		build.NoteBuildFiles(workspace)
		return build
	}
	for rules, want := range map[string]string{"same": "unknown " + bin + "written false, args -O3 true", "edited": "source BUILD.bazel false, args -O3 false"} {
		explanation, err := Explain(build("new", "-O3", rules), build("old", "-O2", "same"), nil)
		var got []string
		for _, cause := range explanation.Causes {
			got = append(got, fmt.Sprint(cause.Kind, " ", cause.Subject, " ", cause.Waste))
		}
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, %v", rules, got, err)
		}
	}
}

func TestUnchangedMisses(t *testing.T) {
	type setup = fingerprint.Setup
	writer, reader := &setup{Remote: "http://cache"}, &setup{Remote: "http://cache", NoUploads: true}
	for _, c := range []struct {
		old, now *setup
		edit     func(old, now *spawn)
		cache    store.State
		want     string
	}{
		{old: writer, now: &setup{Command: "build"}, want: "no-cache bazel build"},
		{edit: func(_, now *spawn) { now.NoCache = true }, want: "no-cache no cache configured"},
		{now: &setup{Remote: "http://cache", NoReads: true}, want: "no-cache --noremote_accept_cached"},
		{edit: func(old, _ *spawn) { old.NoCache = true }, want: "not-uploaded earlier build had no cache"},
		{old: reader, now: writer, want: "not-uploaded --noremote_upload_local_results"},
		{old: reader, now: reader, edit: func(old, _ *spawn) { old.Runner = "remote" }, want: "evicted http://cache"},
		{old: &setup{Disk: "/cache"}, now: writer, want: "not-uploaded another cache"},
		{cache: store.Absent, want: "not-uploaded absent"},
		{old: &setup{Remote: "http://cache", Error: errorTooLarge}, now: writer, want: "cache-error 413"},
		{old: writer, now: writer, cache: store.Absent, want: "cache-error uploads are not kept"},
		{old: writer, now: writer, cache: store.Present, want: "evicted http://cache"},
		{old: writer, now: reader, cache: store.Absent, want: "evicted http://cache"},
		{cache: store.Incomplete, want: "evicted lost outputs"},
		{old: writer, now: reader, cache: store.Present, want: "unknown same key, present now"},
		{edit: func(old, _ *spawn) { old.Hit = true }, want: "unknown same key:"},
		{edit: func(_, now *spawn) { now.Salt = "x" }, want: "unknown action keys"},
		{edit: func(old, _ *spawn) { old.Failed = true }, want: "uncacheable //:a"},
		{now: writer, edit: func(_, now *spawn) { now.NoRemote = true }, want: "uncacheable //:a"},
	} {
		old, now := pipeline()[:1], pipeline()[:1]
		if c.edit != nil {
			c.edit(&old[0], &now[0])
		}
		earlier, build := fingerprintOf(t, logtest.Compact, old), fingerprintOf(t, logtest.Compact, now)
		if c.old != nil {
			earlier.SetSetup(*c.old)
		}
		if c.now != nil {
			build.SetSetup(*c.now)
		}
		ask := func([]store.Digest) []store.State { return []store.State{c.cache} }
		if got := causesOf(t, build, earlier, ask); len(got) != 1 || !strings.HasPrefix(got[0], c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestManyMissesMakeFewCauses(t *testing.T) {
	// Each action reads all the headers before it, which is 8 million inputs if the sets are flattened.
	build := func(variant string) (spawns []spawn) {
		headers := &logtest.Set{}
		for i := range 4000 {
			header := file{Path: fmt.Sprintf("%d.h", i), Content: fmt.Sprint(i)}
			if i >= 3500 {
				header.Content += variant
			}
			headers = &logtest.Set{Files: []file{header}, Sets: []*logtest.Set{headers}}
			spawns = append(spawns, spawn{
				Label: fmt.Sprint("//:", i), Mnemonic: "Cc", Env: []string{"PATH=/" + variant}, Time: time.Second,
				Inputs: logtest.Set{Sets: []*logtest.Set{headers}},
			})
		}
		return spawns
	}
	got := causesOf(t, fingerprintOf(t, logtest.Compact, build("new")), fingerprintOf(t, logtest.Compact, build("old")), nil)
	if diff := cmp.Diff([]string{"env PATH: 4000, 4000s /old /new", "source 3500.h and 499 more: 500, 500s"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnIncrementalBuildInheritsWhatItDidNotRun(t *testing.T) {
	edited := pipeline()
	edited[0].Inputs.Files[0].Content = "edited"
	second := fingerprintOf(t, logtest.Compact, edited[:1])
	causesOf(t, second, fingerprintOf(t, logtest.Compact, pipeline()), nil)
	stored, err := second.Encode()
	if err == nil {
		second, err = fingerprint.Read(bytes.NewReader(stored))
	}
	if err != nil || len(second.Own()) != 1 {
		t.Fatalf("got %+v, %v", second, err)
	}
	edited[1].Env = []string{"TZ=UTC"}
	got := causesOf(t, fingerprintOf(t, logtest.Compact, edited[1:2]), second, nil)
	if diff := cmp.Diff([]string{"env TZ: 1, 2s (unset) UTC"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestEveryReasonHasItsOwnAdvice(t *testing.T) {
	tracer := &tracer{build: &fingerprint.Build{}}
	kinds, details := map[Kind]bool{}, map[string]reason{}
	for why := range reasonCount {
		kinds[why.kind()] = true
		detail, fix := tracer.advice(finding{reason: why, action: &fingerprint.Action{}})
		if other, seen := details[detail]; fix == "" || seen && !slices.Contains([]Kind{Env, Platform, Args}, why.kind()) {
			t.Errorf("reason %d has %q, %q, like reason %d", why, detail, fix, other)
		}
		details[detail] = why
	}
	if len(kinds) != len(kindOrder) {
		t.Errorf("the reasons cover only %v", kinds)
	}
}

func TestComplaintsAndAddressesKeepNoSecret(t *testing.T) {
	for message, want := range map[string]string{
		"WARNING: Remote Cache: 401 Unauthorized":                      errorUnauthorized,
		"WARNING: Remote Cache: UNAUTHENTICATED: bad key abc":          errorUnauthorized,
		"WARNING: Remote Cache: Connection refused: /127.0.0.1:40123":  errorRefused,
		"WARNING: Remote Cache: Missing digest: 401abc/5":              lostBlobs,
		"WARNING: Remote Cache: something about a413b that is unheard": otherError,
	} {
		if got := classifyComplaint(message); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
	for address, want := range map[string]string{
		"https://me:pw@cache:8080/?key=abc": "https://cache:8080",
		"https://cache/abc":                 "https://cache/" + fingerprint.Hide("abc"),
		"cache:443":                         "cache:443",
	} {
		if got := serverOf(address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const hostile = "a|b`<img>\n\x1b[2J"
	e := Explanation{Spawns: 1, Misses: 1, Causes: []Cause{{Kind: Env, Subject: hostile, Old: hostile, Fix: "--action_env=" + hostile}}}
	var text, markdown strings.Builder
	e.WriteText(&text)
	e.WriteMarkdown(&markdown)
	if all := text.String() + markdown.String() + e.Line(); strings.Contains(all, "\x1b") || strings.Contains(all, ">\n") {
		t.Errorf("control characters in %q", all)
	}
	for _, want := range []string{"| env | `` a\\|b`<img> ", "- fix: --action_env=a\\|b\\`\\<img\\>"} {
		if !strings.Contains(markdown.String(), want) {
			t.Errorf("want %q in\n%s", want, &markdown)
		}
	}
}
