package doctor

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/cache/doctor/workflow"
	"gpushard/internal/format/bazelrc"
)

// checkDrivers looks for one fault behind programs that cannot be followed, such as a Python
// script: they name a config that a build accepts, but that gives only tests a cache.
func (e *examination) checkDrivers() {
	for _, job := range e.jobs {
		for _, driver := range job.Drivers {
			if slices.Contains(driver.Words, "build") {
				e.checkDriver(driver)
			}
		}
	}
}

func (e *examination) checkDriver(driver workflow.Driver) {
	line := bazelrc.CommandLine{Command: "build", Startup: []string{"--nohome_rc"}}
	for _, word := range driver.Words {
		if strings.HasSuffix(word, ".bazelrc") && exists(filepath.Join(e.workspace, word)) {
			line.Startup = append(line.Startup, "--bazelrc="+filepath.Join(e.workspace, word))
		}
	}
	files, err := e.reader(e.workspace).Read(line.Startup)
	if err != nil {
		return // the words were only a guess at its rc files
	}
	for _, endpoint := range files.Options {
		if !isRemote(endpoint) || !slices.Contains(driver.Words, endpoint.Config) {
			continue
		}
		line.Flags = []string{"--config=" + endpoint.Config}
		invocation, err := files.Expand(line)
		u := use{
			Invocation: invocation,
			name:       fmt.Sprintf("`bazel build --config=%s`, which %s may run,", endpoint.Config, e.relative(driver.Path)),
			call:       workflow.Call{Place: driver.Place},
		}
		if err != nil || len(u.Undefined) > 0 || u.hasRemote() {
			continue
		}
		if others := u.onlyForOthers(); slices.Contains(others, endpoint) {
			e.cacheForOtherCommand(u, endpoint, others, Warning)
		}
	}
}
