package session

import (
	"errors"
	"time"
)

// answerPatience is how long a stopped run waits for a reader of its answer.
const answerPatience = 5 * time.Second

// Answer runs write, which prints what the user asked for on stdout. It waits for a slow reader
// for as long as the run lasts, and only briefly after a stop, since the report is still to be written.
func (s *Session) Answer(write func() error) error {
	written := make(chan error, 1)
	go func() { written <- write() }()
	select {
	case err := <-written:
		return err
	case <-s.Context.Done():
	}
	select {
	case err := <-written:
		return err
	case <-time.After(answerPatience):
		return errors.New("nothing read the standard output")
	}
}
