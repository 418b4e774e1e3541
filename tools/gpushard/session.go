package main

import (
	"os"

	"gpushard/internal/engine/session"
)

// session returns the options of a command's session in the working directory.
func (a *app) session(tool string, flags *session.Flags) session.Options {
	dir, err := os.Getwd()
	if err != nil {
		dir = "."
	}
	return session.Options{
		Tool: tool, Command: append([]string{"gpushard"}, os.Args[1:]...), Flags: flags,
		Dir: dir, Env: a.env, Console: a.console, Stdout: a.stdout, Table: a.stderr, Outer: a.outer,
	}
}

// exitWith turns what a session returns into a command's error.
func exitWith(code int, err error) error { return exitError{code, err} }

// joinScript makes this command a part of the 'gpushard exec' that it runs under, if there is one.
func (a *app) joinScript() {
	if a.outer != nil {
		return
	}
	if a.outer = session.FindOuter(a.env); a.outer != nil {
		a.env = a.outer.ForTests(a.env)
	}
}
