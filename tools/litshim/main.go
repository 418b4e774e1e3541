// Command litshim runs lit with a GPU lease for each test.
package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/version"
	"gpushard/internal/engine/session"
	"gpushard/internal/frontend/lit"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

const usage = `Run lit with a GPU lease for each test.

Usage:
  litshim [--gpu-* flags] LIT-ARGS...
  litshim [--gpu-* flags] --gpu-exec -- COMMAND...
  litshim [--gpu-* flags] --gpu-print-stub

Flags (every other argument is lit's):
`

func main() {
	proc.SuperviseIfAsked()
	messages := console.New("litshim", os.Stderr, os.Environ())
	code, err := run(os.Args[1:], os.Environ(), os.Stdout, messages)
	if err != nil {
		messages.Printf("%v", err)
	}
	os.Exit(code)
}

func run(words []string, env environ.Env, stdout io.Writer, messages *console.Console) (int, error) {
	a := newArguments()
	dir, err := os.Getwd()
	if err != nil {
		return result.ExitOwnFailure, err
	}
	options := session.Options{
		Tool: "lit", Command: append([]string{"litshim"}, words...), Flags: a.settings,
		Dir: dir, Env: env, Console: messages, Stdout: stdout, Table: os.Stderr,
	}
	if err := a.parse(words); err != nil {
		options.NoReport = a.printStub
		return session.Refuse(options, result.ExitBadInput, fmt.Errorf("%w; see 'litshim --gpu-help'", err))
	}
	if a.showVersion {
		fmt.Fprintln(stdout, "litshim version", version.Number)
		return 0, nil
	}
	askedLit := !a.exec && (slices.Contains(a.rest, "--help") || slices.Contains(a.rest, "-h"))
	if a.printHelp || askedLit {
		fmt.Fprintln(stdout, usage+a.flags.FlagUsages())
	}
	if a.printHelp {
		return 0, nil
	}
	if a.printStub {
		return printStub(a, options)
	}
	code, err := lit.Run(options, lit.Options{
		Args: a.rest, Exec: a.exec, Lit: cmp.Or(a.lit, env.Get("GPUSHARD_LIT")), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	})
	if askedLit && code == result.ExitBadInput {
		code = 0 // there is no lit to add its help to ours
	}
	return code, err
}

func printStub(a *arguments, o session.Options) (int, error) {
	settings, err := a.settings.Load(o.Env, o.Dir)
	if err != nil {
		return result.ExitBadInput, err
	}
	self, err := os.Executable()
	if err != nil {
		return result.ExitOwnFailure, err
	}
	command := append([]string{self}, a.forStub(o.Dir)...)
	if filepath.IsAbs(settings.File) && !a.flags.Changed("gpu-settings") {
		command = append(command, "--gpu-settings="+settings.File) // the build tree may be outside the workspace
	}
	path, err := lit.WriteStub(command, o.Env)
	if err != nil {
		return result.ExitBadInput, err
	}
	fmt.Fprintln(o.Stdout, path)
	return 0, nil
}
