// Command gpushard leases GPUs to tests, reports on each GPU, and explains Bazel's cache misses.
package main

import (
	"os"

	"gpushard/internal/base/console"
	_ "gpushard/internal/base/startup" // runs before the libraries' init functions
	"gpushard/internal/frontend/ctest"
	"gpushard/internal/frontend/script"
	"gpushard/internal/host/proc"
)

func main() {
	proc.SuperviseIfAsked()
	ctest.RelayIfAsked()
	script.StandInIfAsked()
	env := os.Environ()
	os.Exit(execute(os.Args[1:], &app{
		env:     env,
		stdin:   os.Stdin,
		stdout:  os.Stdout,
		stderr:  os.Stderr,
		console: console.New("gpushard", os.Stderr, env),
	}))
}
