package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
)

// arguments are a command line, parted into litshim's flags and the words for lit or the command.
type arguments struct {
	flags    *pflag.FlagSet
	settings *session.Flags
	// own holds each of litshim's flags as one word, in the order given.
	own  []string
	rest []string

	lit                    string
	exec, printStub        bool
	printHelp, showVersion bool
}

func newArguments() *arguments {
	a := &arguments{flags: pflag.NewFlagSet("litshim", pflag.ContinueOnError)}
	a.settings = session.AddFlags(a.flags, config.RunFlags|config.CacheFlag, config.Lit).WithSuite()
	a.flags.StringVar(&a.lit, "gpu-lit", "", "the `PATH` of the real lit (default the build tree's llvm-lit, else lit on PATH)")
	a.flags.BoolVar(&a.exec, "gpu-exec", false, "run the command after --, and take over every lit that it starts")
	a.flags.BoolVar(&a.printStub, "gpu-print-stub", false, "write a script for LLVM_EXTERNAL_LIT that has these flags, and print its path")
	a.flags.BoolVar(&a.printHelp, "gpu-help", false, "print this help; --help prints lit's too")
	a.flags.BoolVar(&a.showVersion, "gpu-version", false, "print litshim's version; --version prints lit's")
	return a
}

// parse takes litshim's flags from anywhere before a --, since CMake puts its own words first.
func (a *arguments) parse(words []string) error {
	for i := 0; i < len(words); i++ {
		word := words[i]
		name, _, hasValue := strings.Cut(word, "=")
		if word == "--" || a.exec && !strings.HasPrefix(word, "-") {
			return a.finish(words[i:])
		}
		if name != "--gpus" && !strings.HasPrefix(name, "--gpu-") {
			a.rest = append(a.rest, word)
			continue
		}
		flag := a.flags.Lookup(name[2:])
		if flag == nil {
			return fmt.Errorf("unknown flag %s", name)
		}
		if !hasValue && flag.NoOptDefVal == "" {
			if i++; i == len(words) || words[i] == "--" || strings.HasPrefix(words[i], "--gpu") {
				return fmt.Errorf("%s needs a value", name)
			}
			word += "=" + words[i]
		}
		if err := a.flags.Parse([]string{word}); err != nil {
			return err
		}
		a.own = append(a.own, word)
	}
	return a.finish(nil)
}

func (a *arguments) finish(tail []string) error {
	if a.exec && len(a.rest) > 0 {
		return fmt.Errorf("with --gpu-exec, %s would reach no lit; put lit's arguments in LIT_OPTS", a.rest[0])
	}
	if a.exec && len(tail) > 0 && tail[0] == "--" {
		tail = tail[1:]
	}
	a.rest = append(a.rest, tail...)
	switch {
	case a.printHelp || a.showVersion:
	case a.settings.Heartbeat < 0:
		return errors.New("--gpu-heartbeat cannot be negative")
	case a.exec && a.printStub:
		return errors.New("--gpu-exec and --gpu-print-stub are two ways to reach ninja's lit; choose one")
	case a.exec && len(a.rest) == 0:
		return errors.New("--gpu-exec needs a command, as in: litshim --gpu-exec -- ninja check-all")
	case a.exec && a.lit != "":
		return errors.New("--gpu-lit does not go with --gpu-exec, whose command chooses its own lit")
	case a.printStub && len(a.rest) > 0:
		return fmt.Errorf("the stub keeps only --gpu-* flags; put %s in LLVM_LIT_ARGS", a.rest[0])
	}
	return nil
}

// forStub returns litshim's flags with their paths made absolute, since the stub runs elsewhere.
func (a *arguments) forStub(dir string) (words []string) {
	paths := []string{"--gpu-history", "--gpu-plan", "--gpu-report-dir", "--gpu-lease-dir", "--gpu-settings"}
	for _, word := range a.own {
		name, value, _ := strings.Cut(word, "=")
		isPath := slices.Contains(paths, name) ||
			name == "--gpu-lit" && (strings.Contains(value, "/") || exists(filepath.Join(dir, value))) ||
			name == "--gpu-cache" && !strings.Contains(value, ":")
		if isPath && value != "" && !filepath.IsAbs(value) {
			word = name + "=" + filepath.Join(dir, value)
		}
		if name != "--gpu-print-stub" {
			words = append(words, word)
		}
	}
	return words
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
