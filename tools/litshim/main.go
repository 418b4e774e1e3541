// Command litshim runs lit with a GPU lease for each test.
package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/version"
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
	if err := a.parse(words); err != nil {
		return result.ExitBadInput, fmt.Errorf("%w; see 'litshim --gpu-help'", err)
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
	options, err := a.options(env, messages)
	if err != nil {
		return result.ExitBadInput, err
	}
	if a.printStub {
		return printStub(a, options, stdout)
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, proc.StopSignals()...)
	options.Signals = signals
	// Ctrl-C also ends the tee that reads our output, and the reports are still to be written.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	code, err := lit.Run(options)
	if askedLit && code == result.ExitBadInput {
		code = 0 // there is no lit to add its help to ours
	}
	return code, err
}

func (a *arguments) options(env environ.Env, messages *console.Console) (o lit.Options, err error) {
	o = lit.Options{
		Args: a.rest, Exec: a.exec, Env: env, Console: messages,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Lit:           cmp.Or(a.lit, env.Get("GPUSHARD_LIT")),
		History:       cmp.Or(a.history, env.Get("GPUSHARD_HISTORY")),
		Plan:          cmp.Or(a.plan, env.Get("GPUSHARD_PLAN")),
		CacheFlags:    a.cacheFlags,
		CacheReadOnly: a.cacheReadOnly,
		Heartbeat:     a.heartbeat,
	}
	if text := env.Get("GPUSHARD_CACHE_READ_ONLY"); text != "" && !a.flags.Changed("gpu-cache-read-only") {
		if o.CacheReadOnly, err = strconv.ParseBool(text); err != nil {
			return o, fmt.Errorf("GPUSHARD_CACHE_READ_ONLY: %q is neither true nor false", text)
		}
	}
	if o.Dir, err = os.Getwd(); err == nil {
		o.Settings, err = a.settings.Load(env, o.Dir)
	}
	return o, err
}

func printStub(a *arguments, o lit.Options, stdout io.Writer) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return result.ExitOwnFailure, err
	}
	command := append([]string{self}, a.forStub(o.Dir)...)
	if filepath.IsAbs(o.Settings.File) && !a.flags.Changed("gpu-settings") {
		command = append(command, "--gpu-settings="+o.Settings.File) // the build tree may be outside the workspace
	}
	path, err := lit.WriteStub(command, o.Env)
	if err != nil {
		return result.ExitBadInput, err
	}
	fmt.Fprintln(stdout, path)
	return 0, nil
}
