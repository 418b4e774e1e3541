package sweep

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/frontend/sweep/shell"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/host/gpu"
)

// builtInNames are the placeholders that every command has, in the order of input.fill.
func builtInNames() []string { return []string{"arch", "cus", "chiplets", "dir"} }

// names returns every placeholder's name.
func (in input) names() []string {
	names := slices.Concat(in.columns.Names, builtInNames())
	if in.firstIsLine {
		names = append(names, "")
	}
	return names
}

// fill returns the value of each of names.
func (in input) fill(values []string, device gpu.Device, dir string) []string {
	filled := slices.Concat(values, []string{device.Arch, strconv.Itoa(device.CUs), strconv.Itoa(device.Chiplets), dir})
	if in.firstIsLine {
		filled = append(filled, values[0])
	}
	return filled
}

// commands are the sweep's templates. Those that were not given are nil.
type commands struct {
	compile, run, verify, canonicalize, candidates, confirm *shell.Template
	// useDir reports whether any of them has a {dir}.
	useDir bool
}

// parseCommands finds every fault of the commands, and of the values in them, before any work is done.
func parseCommands(o Options, in input, devices []gpu.Device) (commands, error) {
	var c commands
	for _, command := range []struct {
		flag, text string
		template   **shell.Template
	}{
		{"--candidates", o.Candidates, &c.candidates},
		{"--confirm", o.Confirm, &c.confirm},
		{"--compile", o.Compile, &c.compile},
		{"--run", o.Run, &c.run},
		{"--verify", o.Verify, &c.verify},
		{"--canonicalize", o.Canonicalize, &c.canonicalize},
	} {
		if strings.TrimSpace(command.text) == "" {
			continue
		}
		template, err := shell.Parse(command.text, in.names())
		if err != nil {
			return commands{}, fmt.Errorf("%s: %w%s", command.flag, err, formatHint(o, in, command.text))
		}
		for _, config := range in.configs {
			values := config.Values
			if o.tunes() && in.candidate(values) == "" && (o.Results == "" || command.template == &c.confirm) {
				values = in.withCandidate(values, "1") // which may stand anywhere
			}
			if err := template.Check(in.fill(values, devices[0], "dir")); err != nil {
				return commands{}, fmt.Errorf("%s: %s: %w", origin(o, in, config), command.flag, err)
			}
		}
		*command.template, c.useDir = template, c.useDir || in.uses(template, "dir")
	}
	switch {
	case in.uses(c.candidates, candidateColumn):
		return commands{}, errors.New("--candidates prints the candidates, so it cannot use {candidate}")
	case c.candidates != nil && !in.uses(c.compile, candidateColumn) && !in.uses(c.run, candidateColumn):
		return commands{}, errors.New("neither --compile nor --run uses {candidate}, so all of --candidates would run alike")
	}
	differs := func(d gpu.Device) bool { return d.CUs != devices[0].CUs || d.Chiplets != devices[0].Chiplets }
	switch {
	case !slices.ContainsFunc(devices, differs):
	case in.uses(c.compile, "cus") || in.uses(c.compile, "chiplets"):
		return commands{}, fmt.Errorf("--compile uses {cus} or {chiplets}, but the %s GPUs differ in them; choose equal ones with --gpus", devices[0].Arch)
	case o.Best != "":
		return commands{}, fmt.Errorf("--best would pick whatever ran on the largest of the unlike %s GPUs; choose equal ones with --gpus", devices[0].Arch)
	}
	return c, nil
}

func (in input) uses(template *shell.Template, name string) bool {
	return template != nil && template.Uses(slices.Index(in.names(), name))
}

// reaches reports whether a command is given any of a configuration's own values.
func (in input) reaches(template *shell.Template) bool {
	return slices.ContainsFunc(in.names(), func(name string) bool {
		return in.uses(template, name) && !slices.Contains(builtInNames(), name)
	})
}

func formatHint(o Options, in input, command string) string {
	unknown := func(name string) bool { return shell.IsName(name) && !slices.Contains(in.names(), name) }
	if in.headerLine == 0 || !slices.ContainsFunc(shell.Mentions(command), unknown) {
		return ""
	}
	return fmt.Sprintf("\nline %d of %s was read as its header; if it has none, add --format lines and use {}", in.headerLine, o.Configs)
}

func origin(o Options, in input, config space.Config) string {
	if config.Line > 0 {
		return fmt.Sprintf("%s: line %d", o.Configs, config.Line)
	}
	return fmt.Sprintf("%.200s", in.name(config.Values))
}
