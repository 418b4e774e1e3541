// Testsummary reads the output of 'go test -json'. It prints what plain 'go test' would, and then
// how many tests were skipped and why. With -v it prints the output of every test.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

// logLine is how the testing package prints a message, which for a skip is its reason.
var logLine = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: (.+)$`)

type event struct{ Action, Package, Test, Output string }

type summary struct {
	out     io.Writer
	verbose bool
	held    map[string]map[string][]string // the output of unfinished tests, by package and test
	ended   map[string]int                 // tests, by outcome
	skips   map[string]int                 // tests, by reason
}

func main() {
	verbose := flag.Bool("v", false, "print the output of tests that pass too")
	flag.Parse()
	if err := summarize(os.Stdin, os.Stdout, *verbose); err != nil {
		fmt.Fprintln(os.Stderr, "testsummary:", err)
		os.Exit(1)
	}
}

func summarize(in io.Reader, out io.Writer, verbose bool) error {
	s := summary{out, verbose, map[string]map[string][]string{}, map[string]int{}, map[string]int{}}
	for events := json.NewDecoder(in); ; {
		var e event
		if err := events.Decode(&e); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("reading go test's events: %w", err)
		}
		s.add(e)
	}
	s.printTotals()
	return nil
}

func (s *summary) add(e event) {
	if s.held[e.Package] == nil {
		s.held[e.Package] = map[string][]string{}
	}
	held := s.held[e.Package]
	switch {
	case e.Action == "output" && e.Test != "":
		held[e.Test] = append(held[e.Test], e.Output)
	case e.Output != "":
		if e.Output != "PASS\n" {
			fmt.Fprint(s.out, e.Output)
		}
	case e.Action != "pass" && e.Action != "fail" && e.Action != "skip":
	case e.Test == "":
		// A test that was running at a panic or a timeout has no event for its end.
		for _, test := range slices.Sorted(maps.Keys(held)) {
			fmt.Fprint(s.out, strings.Join(held[test], ""))
		}
		delete(s.held, e.Package)
	default:
		output := strings.Join(held[e.Test], "")
		delete(held, e.Test)
		s.ended[e.Action]++
		if e.Action == "skip" {
			s.skips[skipReason(output)]++
		}
		if e.Action == "fail" || s.verbose {
			fmt.Fprint(s.out, output)
		}
	}
}

func skipReason(output string) string {
	messages := logLine.FindAllStringSubmatch(output, -1)
	if len(messages) == 0 {
		return "no reason given"
	}
	return messages[len(messages)-1][1]
}

func (s *summary) printTotals() {
	fmt.Fprintf(s.out, "\nTests and subtests: %d passed, %d failed, %d skipped\n", s.ended["pass"], s.ended["fail"], s.ended["skip"])
	commonestFirst := func(a, b string) int { return cmp.Or(s.skips[b]-s.skips[a], cmp.Compare(a, b)) }
	for _, reason := range slices.SortedFunc(maps.Keys(s.skips), commonestFirst) {
		fmt.Fprintf(s.out, "%5d skipped: %s\n", s.skips[reason], reason)
	}
}
