package doctor

import (
	"context"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/doctor/workflow"
	"gpushard/internal/format/bazelrc"
)

// commandLine stands for the file of a flag that was given on the command line.
const commandLine = "the command line"

// Command is a run of `gpushard bazel`, as the user gave it.
type Command struct {
	// Dir is the absolute working directory.
	Dir, Workspace string
	Env            environ.Env
	Version        bazelrc.Version
	Line           bazelrc.CommandLine
	// InForce has the options that Bazel says it ran with. A wrapper such as tools/bazel may have added to them.
	InForce bazelrc.Options
}

// ExamineCommand runs the checks on a real command, however its job arrived at it. It finds
// nothing in one that Bazel would refuse.
func ExamineCommand(ctx context.Context, command Command) []Finding {
	p := &project{
		Request: Request{Env: command.Env}, workspace: command.Workspace, base: command.Workspace, version: command.Version,
		git: findRepository(ctx, command.Workspace, command.Env),
	}
	e := examination{project: p}
	invocation, err := e.reader(command.Dir).Load(command.Line)
	if err != nil || command.Line.Command == "" {
		return nil
	}
	// These are the flags whose absence is a finding.
	for _, flag := range []string{strictFlag, "remote_cache", "repository_cache", uploadFlag} {
		if option, ok := command.InForce.Last(flag); ok && (!invocation.Options.Has(flag) || option.Bool() && !invocation.Options.Bool(flag, false)) {
			invocation.Options = append(invocation.Options, option)
		}
	}
	e.uses = []use{{
		Invocation: invocation, name: "`bazel " + command.Line.Command + "`", call: workflow.Call{Managed: true},
		// tools/bazel may define a config that no rc file here does.
		complete: len(invocation.Undefined) == 0,
	}}
	e.check()
	return Grouped(e.report.Findings)
}
