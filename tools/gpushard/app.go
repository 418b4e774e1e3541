package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/engine/session"
	"gpushard/internal/result"
)

// app is what a command may know of its process.
type app struct {
	env            environ.Env
	stdin          *os.File
	stdout, stderr io.Writer
	console        *console.Console
	// outer is set by joinScript.
	outer *session.Outer
}

// printJSON writes a command's --json output. value must encode as an object, and is given
// format_version 1 unless it has a version of its own in that field.
func (a *app) printJSON(value any) error {
	var plain, indented bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	var known struct {
		FormatVersion *int `json:"format_version"`
	}
	if err := cmp.Or(encoder.Encode(value), json.Unmarshal(plain.Bytes(), &known)); err != nil {
		return err
	}
	object := plain.Bytes()
	if known.FormatVersion == nil {
		object = append([]byte(`{"format_version":1,`), object[1:]...)
	}
	if err := json.Indent(&indented, object, "", "  "); err != nil {
		return err
	}
	_, err := indented.WriteTo(a.stdout)
	return err
}

// exitError gives a command's exit code. Any other error is taken as bad input.
type exitError struct {
	code int
	err  error // nil when the command has said all there is to say
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// exitCode prints a command's error and returns the process's exit code.
func (a *app) exitCode(err error) int {
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{result.ExitBadInput, err}
	}
	if exit.err != nil {
		a.console.Printf("%v", exit.err)
	}
	return exit.code
}
