package bazelrc

import (
	"fmt"
	"slices"
	"strings"
)

// maxOptions stops configs that double at each level.
const maxOptions = 100_000

// platformConfig is what --enable_platform_specific_config selects wherever gpushard runs.
const platformConfig = "linux"

// Invocation is what one Bazel command line comes to.
type Invocation struct {
	Line CommandLine
	// Startup and Options are the options in effect, from rc files and then the command line.
	// Each --config stays in the list, followed by what it expands to.
	Startup, Options Options
	// Undefined lists each --config that no rc file defines for this command. Bazel refuses these,
	// unless a script that wraps it adds an rc file.
	Undefined Options
	Files     *Files
}

// Load reads the rc files of a command line and works out its options.
func (r Reader) Load(line CommandLine) (Invocation, error) {
	files, err := r.Read(line.Startup)
	if err != nil {
		return Invocation{Line: line}, err
	}
	return files.Expand(line)
}

// Expand works out a command line's options from files that were already read.
func (f *Files) Expand(line CommandLine) (Invocation, error) {
	e := expansion{Invocation: Invocation{
		Line:    line,
		Startup: slices.Concat(f.sections["startup"], ParseFlags(line.Startup)),
		Files:   f,
	}}
	given, _ := f.section(line.Command, "")
	if err := e.add(slices.Concat(given, ParseFlags(line.Flags))); err != nil {
		return Invocation{Line: line}, err
	}
	if err := e.addPlatformConfig(); err != nil {
		return Invocation{Line: line}, err
	}
	return e.Invocation, nil
}

// FileTargets returns the target patterns that the rc files add to those of the command line.
func (i Invocation) FileTargets() (patterns []string) {
	for _, config := range append([]string{""}, i.Options.Values("config")...) {
		for _, inherited := range Inherited(i.Line.Command) {
			patterns = append(patterns, i.Files.targets[Option{Command: inherited, Config: config}.Section()]...)
		}
	}
	return patterns
}

// section returns the options that a command takes from one config, or from none.
func (f *Files) section(command, config string) (options Options, defined bool) {
	for _, inherited := range Inherited(command) {
		more, ok := f.sections[Option{Command: inherited, Config: config}.Section()]
		options, defined = append(options, more...), defined || ok
	}
	return options, defined
}

type expansion struct {
	Invocation
	// open holds the configs being expanded, the outermost first.
	open []string
}

func (e *expansion) add(options Options) error {
	for _, option := range options {
		if e.Options = append(e.Options, option); len(e.Options) > maxOptions {
			return fmt.Errorf("%s: configs expand to more than %d options", option.Where(), maxOptions)
		}
		if option.Name != "config" {
			continue
		}
		if slices.Contains(e.open, option.Value) {
			return fmt.Errorf("%s: config cycle: %s uses %s", option.Where(), strings.Join(e.open, " uses "), option.Value)
		}
		inner, defined := e.Files.section(e.Line.Command, option.Value)
		if !defined || option.Value == "" {
			e.Undefined = append(e.Undefined, option)
			continue
		}
		e.open = append(e.open, option.Value)
		if err := e.add(inner); err != nil {
			return err
		}
		e.open = e.open[:len(e.open)-1]
	}
	return nil
}

// addPlatformConfig expands the host's config where the flag that asks for it last stands.
func (e *expansion) addPlatformConfig() error {
	const flag = "enable_platform_specific_config"
	if !e.Options.Bool(flag, false) {
		return nil
	}
	end := len(e.Options)
	for e.Options[end-1].Name != flag {
		end--
	}
	later := slices.Clone(e.Options[end:])
	e.Options, e.open = e.Options[:end], []string{platformConfig}
	inner, _ := e.Files.section(e.Line.Command, platformConfig)
	err := e.add(inner)
	e.Options = append(e.Options, later...)
	return err
}
