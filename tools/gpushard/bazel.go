package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/frontend/bazel"
	"gpushard/internal/frontend/script"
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
  gpushard bazel --dry-run test //...
  gpushard bazel --gpus 0-3 --jobs-per-gpu 2 test --config=rocm //xla/...`,
	}
	front := newBazelFront(a, command, config.RunFlags|config.CacheFlag)
	front.flags.WithDryRun().WithRerun()
	command.RunE = func(_ *cobra.Command, args []string) error {
		a.joinScript()
		request, err := front.parse(command, args)
		var code int
		switch line := request.Line; {
		case errors.Is(err, pflag.ErrHelp):
			return command.Help()
		case err != nil:
			code, err = bazel.Refuse(request, err)
		case len(line.Args()) == 0:
			return errors.New("name a Bazel command, as in 'gpushard bazel test //...'")
		case bazel.RunsTests(line.Command):
			code, err = bazel.Test(request)
		case front.flags.DryRun:
			return errors.New("--dry-run lists tests; use it with Bazel's test command")
		case line.Command == "build":
			code, err = bazel.Build(request)
		default:
			return request.Program.Replace(line.Args())
		}
		return exitError{code, err}
	}
	return command
}

// bazelFront is what the bazel and bazelrc commands share.
type bazelFront struct {
	*app
	flags   *session.Flags
	program string
}

func newBazelFront(a *app, command *cobra.Command, groups config.Group) *bazelFront {
	command.DisableFlagParsing = true // Bazel's startup options stand among our flags
	front := &bazelFront{app: a, flags: session.AddFlags(command.Flags(), groups|config.TagFlag, config.Plain)}
	command.Flags().StringVar(&front.program, "bazel", "", "the `PATH` of the Bazel to run (default bazel or bazelisk)")
	return front
}

// parse reads our flags, and takes the rest as Bazel's command line. With an error, the request is
// still good for a refusal.
func (f *bazelFront) parse(command *cobra.Command, args []string) (request bazel.Request, err error) {
	set, name := command.Flags(), []string{"gpushard", command.Name()}
	ours, bazels := separateFlags(set, args)
	request = bazel.Request{
		Options: session.Options{Command: slices.Concat(name, args), Flags: f.flags, Env: f.env, Console: f.console, Stdout: f.stdout, Table: f.stderr},
		Program: bazel.Program{Env: f.env, Stdin: f.stdin, Stdout: f.stdout, Stderr: f.stderr},
		Line:    bazelrc.Split(bazels), Prefix: slices.Concat(name, ours),
	}
	if f.outer != nil { // nothing of gpushard exec's may enter a key
		request.Outer, request.Program.Env = f.outer, f.outer.Pristine(f.env)
		request.Line = bazelrc.Split(script.WordsForBazel(bazels, f.outer.Invitation))
	}
	if request.Program.Dir, err = os.Getwd(); err != nil {
		return request, err
	}
	if err := set.Parse(ours); err != nil {
		return request, flagError(command, err)
	}
	if help, _ := set.GetBool("help"); help {
		return request, pflag.ErrHelp
	}
	request.Program.Path, err = bazel.FindProgram(f.program, f.env)
	return request, err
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
