package lit

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/worker"
	"gpushard/internal/report/junit"
)

func TestLitRunsWithAnInterpreterThatLoadsTheHook(t *testing.T) {
	for _, c := range []struct{ head, stubPython, want string }{
		{"#!/usr/bin/env python3\n", "", "/usr/bin/env python3 lit -v"},
		{"#!/usr/bin/env python3\n", "/cmake/python", "/cmake/python lit -v"},
		{"#!/venv/bin/python\n", "/cmake/python", "/venv/bin/python lit -v"},
		{"#! /usr/bin/python3 -sP\n", "", "/usr/bin/python3 -sP lit -v"},
		{"#!/usr/bin/env -S python3 -E\n", "", "/usr/bin/env python3 -E /hook/launch.py lit -v"},
		{"#!/bin/sh -E\n", "/cmake/python", "/bin/sh -E lit -v"},
		{"import lit\n", "", "python3 lit -v"},
	} {
		args, _ := script{"lit", []byte(c.head)}.command([]string{"-v"}, environ.Env{hookVariable + "=/hook", pythonVariable + "=" + c.stubPython})
		if got := strings.Join(args, " "); got != c.want {
			t.Errorf("%q: got %q, want %q", c.head, got, c.want)
		}
	}
}

func TestOnlyChangesCrossTheSocket(t *testing.T) {
	got := worker.ChangesBetween(environ.Env{"SAME=1", "GONE=1", "EDITED=1"}, environ.Env{"SAME=1", "EDITED=a=b", "EMPTY="})
	if diff := cmp.Diff(worker.Changes{Set: map[string]string{"EDITED": "a=b", "EMPTY": ""}, Unset: []string{"GONE"}}, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzCasesAsXML(f *testing.F) {
	f.Add([]byte(`{"testsuites":[{"name":"S","testsuite":[{"name":"<a>","result":"COMPLETED","time":"0.1s","failures":[{"failure":"\u0000\ufffe"}]}]}]}`))
	f.Add([]byte(`{"testsuites":[{"testsuite":[{"result":"SKIPPED"},{"result":"SUPPRESSED"}]}]}`))
	f.Add([]byte(`{"testsuites":[`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if xml := casesAsXML(data); xml != nil {
			if suites, err := junit.Parse(xml); err != nil || len(suites) == 0 {
				t.Fatalf("%v in %s", err, xml)
			}
		}
	})
}
