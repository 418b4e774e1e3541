package bazel

import (
	"gpushard/internal/base/secret"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/result"
)

// optionWords spells the options of the command line and the rc files, either of which may name a secret.
func (c *Command) optionWords() []string {
	words := make([]string, len(c.Options))
	for i, option := range c.Options {
		words[i] = "--" + option.Name + "=" + option.Value
	}
	return words
}

// shown returns what a report, which may be published, may hold of a command line.
func (c *Command) shown(words []string) []string {
	return fingerprint.HideInCommand(fingerprint.MaskCommand(words), c.optionWords())
}

// hideSecrets hides the options' secrets in the results. The report cannot, since it has only the masked command.
func (c *Command) hideSecrets(run *result.Run) {
	options := c.optionWords()
	run.Rerun = fingerprint.HideInCommand(run.Rerun, options)
	values := secret.ValuesIn(options)
	for i, test := range run.Tests {
		run.Tests[i] = test.Hidden(values)
	}
}
