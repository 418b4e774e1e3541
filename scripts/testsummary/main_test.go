package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSummaryShowsFailuresAndGroupsSkips(t *testing.T) {
	events := `
{"Action":"build-output","Output":"b.go:1: undefined: x\n"}
{"Action":"output","Package":"p","Test":"Passes","Output":"    a_test.go:1: quiet\n"}
{"Action":"pass","Package":"p","Test":"Passes"}
{"Action":"output","Package":"p","Test":"Fails","Output":"    a_test.go:2: got 1\n"}
{"Action":"output","Package":"p","Test":"Lit1","Output":"    a_test.go:3: setting up\n"}
{"Action":"output","Package":"p","Test":"Lit1","Output":"    a_test.go:4: lit is missing\n"}
{"Action":"output","Package":"p","Test":"Lit1","Output":"--- SKIP: Lit1 (0.00s)\n"}
{"Action":"skip","Package":"p","Test":"Lit1"}
{"Action":"fail","Package":"p","Test":"Fails"}
{"Action":"output","Package":"q","Test":"Lit2","Output":"    b_test.go:9: lit is missing\n"}
{"Action":"skip","Package":"q","Test":"Lit2"}
{"Action":"skip","Package":"q","Test":"Silent"}
{"Action":"output","Package":"p","Test":"Hangs","Output":"panic: test timed out\n"}
{"Action":"output","Package":"p","Output":"FAIL\tp\t1s\n"}
{"Action":"fail","Package":"p"}
{"Action":"skip","Package":"untested"}`
	want := `b.go:1: undefined: x
    a_test.go:2: got 1
FAIL	p	1s
panic: test timed out

Tests and subtests: 1 passed, 1 failed, 3 skipped
    2 skipped: lit is missing
    1 skipped: no reason given
`
	var got strings.Builder
	if err := summarize(strings.NewReader(events), &got, false); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}
