package sweep

import (
	"context"
	"sync"
)

// stages are what a pipeline does to each job. A stage returns false if the job goes no further.
type stages[T any] struct {
	compile, run, verify func(context.Context, T) bool
	compileJobs, runJobs int
	// ahead bounds the jobs that are being compiled or wait for the run stage.
	ahead int
}

// process makes a job of each index and sends it down the stages, until all are done or ctx ends.
// It yields each job that it made, once, when the job leaves.
func (s stages[T]) process(ctx context.Context, indices []int, newJob func(int) T) <-chan T {
	toCompile, toRun, toVerify, done := make(chan T), make(chan T, s.ahead), make(chan T), make(chan T, s.runJobs)
	lead := make(chan struct{}, s.ahead)
	go func() {
		defer close(toCompile)
		for _, index := range indices {
			if lead <- struct{}{}; ctx.Err() != nil {
				return
			}
			toCompile <- newJob(index)
		}
	}()
	workers(s.compileJobs, toCompile, toRun, func(job T) {
		if ctx.Err() == nil && s.compile(ctx, job) {
			toRun <- job
			return
		}
		<-lead
		done <- job
	})
	workers(s.runJobs, toRun, toVerify, func(job T) {
		<-lead
		if ctx.Err() == nil && s.run(ctx, job) {
			toVerify <- job
			return
		}
		done <- job
	})
	// As many may wait to be verified as can run, so that a slow verifier holds the runs back.
	workers(s.runJobs, toVerify, done, func(job T) {
		if ctx.Err() == nil {
			s.verify(ctx, job)
		}
		done <- job
	})
	return done
}

// workers applies work to everything from in, count at a time, and then closes out.
func workers[T any](count int, in <-chan T, out chan<- T, work func(T)) {
	var group sync.WaitGroup
	for range count {
		group.Go(func() {
			for job := range in {
				work(job)
			}
		})
	}
	go func() {
		group.Wait()
		close(out)
	}()
}
