package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"gpushard/internal/base/environ"
)

const (
	// LeaseVariable tells a process which lease it runs inside.
	LeaseVariable = "GPUSHARD_LEASE"
	// LeaseDirVariable is the variable of the lease-dir setting.
	LeaseDirVariable = "GPUSHARD_LEASE_DIR"
	settingsVariable = "GPUSHARD_SETTINGS"
)

// Flags are the settings' flags on one command.
type Flags struct {
	Spelling Spelling
	file     string
	given    map[string]string
}

// AddFlags defines --settings and the flags of the groups on a flag set.
func AddFlags(set *pflag.FlagSet, groups Group, spelling Spelling) *Flags {
	flags := &Flags{Spelling: spelling, given: map[string]string{}}
	for _, option := range options() {
		if option.group&groups != 0 {
			flag := set.VarPF(flagValue{flags, option}, spelling.Flag(option.name), "", option.help)
			if option.boolean {
				flag.NoOptDefVal = "true"
			}
		}
	}
	set.StringVar(&flags.file, spelling.Flag("settings"), "", "the settings `FILE` (default gpushard.toml at the workspace root)")
	return flags
}

// flagValue keeps a flag's text until the file and the variables beneath it have been read.
type flagValue struct {
	flags  *Flags
	option option
}

func (v flagValue) Set(text string) error {
	v.flags.given[v.option.name] = text
	return nil
}

func (v flagValue) String() string { return v.flags.given[v.option.name] }

func (v flagValue) Type() string {
	if v.option.boolean {
		return "bool"
	}
	return "string"
}

// Given reports whether the setting's flag was on the command line.
func (f *Flags) Given(name string) bool {
	_, ok := f.given[name]
	return ok
}

// Load returns the settings: a flag beats its variable, which beats the file, which beats the default.
// Unless one is named, the file is sought from dir up to the workspace root, and then in the source
// tree of a CMake build folder that holds dir or that one of the command's words names.
func (f *Flags) Load(env environ.Env, dir string, command ...string) (Settings, error) {
	settings, err := f.readFile(env, dir, command)
	if err != nil {
		return Settings{}, err
	}
	return f.LoadOver(settings, env)
}

// RecoverReportDir reads --report-dir from a command line whose parsing stopped at a fault, perhaps
// before it got there. It returns the other words.
func (f *Flags) RecoverReportDir(words []string) (others []string) {
	flag := "--" + f.Spelling.Flag("report-dir")
	for ; len(words) > 0 && words[0] != "--"; words = words[1:] {
		if dir, joined := strings.CutPrefix(words[0], flag+"="); joined {
			f.given["report-dir"] = dir
		} else if words[0] == flag && len(words) > 1 && !strings.HasPrefix(words[1], "-") {
			f.given["report-dir"], words = words[1], words[1:]
		} else {
			others = append(others, words[0])
		}
	}
	return append(others, words...)
}

// ReportDir returns the report folder of a run whose settings were refused, as far as it can be told.
func (f *Flags) ReportDir(env environ.Env, dir string, command ...string) string {
	settings, _ := f.readFile(env, dir, command)
	return cmp.Or(f.given["report-dir"], env.Get("GPUSHARD_REPORT_DIR"), settings.ReportDir)
}

func (f *Flags) readFile(env environ.Env, dir string, command []string) (settings Settings, err error) {
	settings = Defaults()
	path := cmp.Or(f.file, env.Get(settingsVariable))
	if path == "" {
		path, err = findFile(dir, env)
	}
	if err == nil && path == "" && env.Get("TEST_SRCDIR") == "" {
		if source := sourceTree(dir, command); source != "" {
			path, err = findFile(source, env)
		}
	}
	if err == nil && path != "" {
		err = ReadFile(path, &settings)
	}
	return settings, err
}

// LoadOver applies variables and flags to settings that came from elsewhere, and reads no file.
func (f *Flags) LoadOver(settings Settings, env environ.Env) (Settings, error) {
	if err := applyScriptVariables(&settings, env); err != nil {
		return Settings{}, err
	}
	for _, option := range options() {
		if text, ok := f.given[option.name]; ok {
			if err := option.set(&settings, text); err != nil {
				return Settings{}, fmt.Errorf("--%s: %w", f.Spelling.Flag(option.name), err)
			}
		} else if err := option.setFromVariable(&settings, env, option.variable()); err != nil {
			return Settings{}, err
		}
	}
	if f.Given("gpus") || env.Get("GPUSHARD_GPUS") != "" {
		settings.GPULimit = 0
	}
	if env.Get(LeaseVariable) != "" && !f.Given("gpus") {
		settings.GPUs = "" // that was the outer caller's pool; ours is its lease
	}
	if trial, ok := trialIn(env); ok {
		settings.Trial = trial
	}
	return settings, nil
}

// Export returns an environment in which a gpushard started from this one has the same flags,
// settings file and lease directory.
func (f *Flags) Export(settings Settings, env environ.Env) environ.Env {
	for _, option := range options() {
		if text, ok := f.given[option.name]; ok {
			env = env.With(option.variable(), text)
		}
	}
	if file, err := filepath.Abs(settings.File); err == nil && settings.File != "" {
		env = env.With(settingsVariable, file)
	}
	return env.With(LeaseDirVariable, settings.LeaseDir)
}

// WithoutOverridden drops the GPUSHARD_TEST_* variables whose flags were given. A wrapper inside a
// wrapper uses it, since those variables describe the whole test and its flags describe one part.
func (f *Flags) WithoutOverridden(env environ.Env) environ.Env {
	for _, option := range options() {
		if f.Given(option.name) {
			env = env.Without(option.testVariable())
		}
	}
	return env
}

// applyScriptVariables honours the variables of XLA's, TensorFlow's and JAX's own wrapper scripts.
func applyScriptVariables(settings *Settings, env environ.Env) error {
	for _, variable := range []struct {
		name  string
		value *int
	}{
		{"TF_GPU_COUNT", &settings.GPULimit},
		{"TF_TESTS_PER_GPU", &settings.JobsPerGPU},
		{"JAX_ACCELERATOR_COUNT", &settings.GPULimit},
		{"JAX_TESTS_PER_ACCELERATOR", &settings.JobsPerGPU},
	} {
		if text := env.Get(variable.name); text != "" {
			n, err := wholeNumber(1, maxCount)(text)
			if err != nil {
				return fmt.Errorf("%s: %w", variable.name, err)
			}
			*variable.value = n
		}
	}
	return nil
}
