package script

import (
	"regexp"
	"strings"
	"sync"
)

// absoluteCall matches a runner or a nested build that a line of shell starts by its absolute path:
// at the start of a command, or behind a launcher. The second group starts at the path.
var absoluteCall = sync.OnceValue(func() *regexp.Regexp {
	const (
		start    = `(?:^|[;&|(]|sh -c ["'])\s*(?:\w+=\S*\s+)*`
		launcher = `(?:(?:(?:"[^"]*cmake"|\S*cmake) -E (?:env|chdir|time)|(?:\S*/)?(?:env|timeout|time|nice|xvfb-run))\s+(?:[^\s;&|]+\s+)*?)?`
		runner   = `(?:ctest|bazel|bazelisk|ninja)`
		call     = `(?:"/(?:[^"]*/)?` + runner + `"|/(?:[^\s;&|"']*/)?` + runner + `)(?:$|[\s;&|)"'])|(?:"/[^"]*/cmake"|/\S*/cmake) --build\s`
	)
	return regexp.MustCompile(`(` + start + launcher + `)(` + call + `)`)
})

// withStandIns puts a stand-in before each such call in a line that CMake has generated.
func withStandIns(line, private string) string {
	// With --launch or --instrument, ctest only wraps a step of the build.
	if strings.Contains(line, standInWord) || strings.Contains(line, " --launch ") || strings.Contains(line, " --instrument ") {
		return line
	}
	return absoluteCall().ReplaceAllString(line, "${1}"+private+"/gpushard "+standInWord+" ${2}")
}
