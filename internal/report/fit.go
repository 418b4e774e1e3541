package report

import (
	"io"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// shardSuites gathers the suites of one shard file.
type shardSuites struct {
	all junit.Document
	// failed names the tests that keep all their output, and longest is the longest output of the others.
	failed  map[string]bool
	longest int
}

func (s *shardSuites) add(test junit.Document) {
	failed := test.Failed()
	for suite := range test.All() {
		if failed {
			s.failed[suite.Property(junit.PropertyTest)] = true
			continue
		}
		for _, text := range outputsOf(&suite) {
			s.longest = max(s.longest, len(*text))
		}
	}
	s.all.Append(test)
}

// fit trims the output of passing tests until the suites take at most size bytes, or none is left.
func (s *shardSuites) fit(size int) junit.Document {
	for _, limit := range []int{8 << 10, 1 << 10, 0} {
		if s.longest <= limit { // there is nothing to cut, so no need to measure
			continue
		}
		if s.all.Write(&sizeLimit{size}) == nil {
			break
		}
		s.all.Edit(func(suite *junit.Suite) {
			if !s.failed[suite.Property(junit.PropertyTest)] {
				trim(suite, limit)
			}
		})
	}
	return s.all
}

func trim(suite *junit.Suite, limit int) {
	const note = "[gpushard: output cut]"
	for _, text := range outputsOf(suite) {
		if limit > 0 {
			*text = result.CutMiddle(*text, limit)
		} else if len(*text) > len(note) {
			*text = note
		}
	}
}

func outputsOf(suite *junit.Suite) []*string {
	texts := []*string{&suite.Stdout, &suite.Stderr}
	for i := range suite.Cases {
		texts = append(texts, &suite.Cases[i].Stdout, &suite.Cases[i].Stderr)
	}
	return texts
}

// sizeLimit is a writer that keeps nothing, and fails once it has been given too much.
type sizeLimit struct{ left int }

func (l *sizeLimit) Write(data []byte) (int, error) {
	if l.left -= len(data); l.left < 0 {
		return 0, io.ErrShortWrite
	}
	return len(data), nil
}
