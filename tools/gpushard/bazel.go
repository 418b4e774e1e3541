package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/frontend/bazel"
)

func init() { commands["bazel"] = newBazelCommand }

func newBazelCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "bazel [flags] BAZEL-ARGS...",
		Short: "Run Bazel with its tests spread over the GPUs, then report on each GPU",
		Long: `Run Bazel with its tests spread over the GPUs, then report on each GPU.

The flags below come before Bazel's command. Everything else goes to Bazel, and
its exit code comes back. The workspace needs no edit.`,
		Example: `  gpushard bazel test //...
  gpushard bazel --gpus 0-3 --jobs-per-gpu 2 test --config=rocm //xla/...`,
	}
	front := newBazelFront(a, command, config.RunFlags|config.CacheFlag)
	run := front.withLine(command, func(program bazel.Program, line bazelrc.CommandLine) error {
		if len(line.Args()) == 0 {
			return errors.New("name a Bazel command, as in 'gpushard bazel test //...'")
		}
		if !bazel.RunsTests(line.Command) && line.Command != "build" {
			return program.Replace(line.Args())
		}
		session, err := bazel.Open(program, line, a.console)
		if err != nil {
			return err
		}
		defer session.Close()
		if line.Command == "build" {
			return front.build(session)
		}
		return front.test(session)
	})
	command.RunE = func(_ *cobra.Command, args []string) error {
		err := run(command, args)
		if _, bazels := separateFlags(front.set, args); err != nil && !front.reported && bazel.RunsTests(bazelrc.Split(bazels).Command) {
			front.reportRefusal(err)
		}
		return err
	}
	return command
}

// bazelFront is what the bazel and bazelrc commands share.
type bazelFront struct {
	*app
	set     *pflag.FlagSet
	flags   *config.Flags
	program string
	// reported says that Bazel ran the tests, so that the report folder is this run's.
	reported bool
}

func newBazelFront(a *app, command *cobra.Command, groups config.Group) *bazelFront {
	command.DisableFlagParsing = true // Bazel's startup options stand among our flags
	front := &bazelFront{app: a, set: command.Flags(), flags: config.AddFlags(command.Flags(), groups, config.Plain)}
	front.set.StringVar(&front.program, "bazel", "", "the `PATH` of the Bazel to run (default bazel or bazelisk)")
	return front
}

// withLine parses our flags, and gives run the rest as Bazel's command line.
func (f *bazelFront) withLine(command *cobra.Command, run func(bazel.Program, bazelrc.CommandLine) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		ours, bazels := separateFlags(f.set, args)
		if err := f.set.Parse(ours); err != nil {
			return flagError(command, err)
		}
		if help, _ := f.set.GetBool("help"); help {
			return command.Help()
		}
		path, err := bazel.FindProgram(f.program, f.env)
		if err != nil {
			return err
		}
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		err = run(bazel.Program{Path: path, Dir: dir, Env: f.env, Stdin: f.stdin, Stdout: f.stdout, Stderr: f.stderr}, bazelrc.Split(bazels))
		if errors.Is(err, bazel.ErrInterrupted) {
			return exitError{bazel.ExitInterrupted, err}
		}
		return err
	}
}

// separateFlags takes our flags out of the words that come before Bazel's command or "--".
func separateFlags(set *pflag.FlagSet, args []string) (ours, bazels []string) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if args[0] == "--" {
			return ours, append(bazels, args[1:]...)
		}
		name, _, hasValue := strings.Cut(strings.TrimPrefix(args[0], "--"), "=")
		flag, to, takesValue := set.Lookup(name), &bazels, bazelrc.TakesValue(name)
		if flag != nil || name == "-h" {
			to, takesValue = &ours, flag != nil && flag.NoOptDefVal == ""
		}
		words := 1
		if takesValue && !hasValue && len(args) > 1 {
			words = 2
		}
		*to, args = append(*to, args[:words]...), args[words:]
	}
	return ours, append(bazels, args...)
}

// refuseLateFlags catches a flag of ours among Bazel's, before its absence causes a stranger error.
func (f *bazelFront) refuseLateFlags(session *bazel.Session) error {
	if session.Options.Has("flag_alias") {
		return nil // any name might be the workspace's own
	}
	for _, option := range bazelrc.ParseFlags(session.Line.Flags) {
		if option.Name != "help" && f.set.Lookup(option.Name) != nil {
			return fmt.Errorf("--%s is gpushard's flag; put it before %q", option.Name, session.Line.Command)
		}
	}
	return nil
}
