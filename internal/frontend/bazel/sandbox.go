package bazel

import (
	"path/filepath"
	"slices"
	"strings"
)

// sandboxFlags show the sandbox what it would hide: it has a /tmp of its own, and can write only to /dev/shm.
func (c *Command) sandboxFlags(repositoryDir string, writable []string) []string {
	var flags []string
	hermetic := c.Options.Bool("experimental_use_hermetic_linux_sandbox", false)
	show := func(dir, at string) {
		switch {
		case !hermetic && !strings.HasPrefix(dir, "/tmp/"):
		case !hermetic && !c.Version.AtLeast(7, 2): // which cannot mount inside the private /tmp
			flags = append(flags, "--noincompatible_sandbox_hermetic_tmp")
		default:
			flags = append(flags, "--sandbox_add_mount_pair="+strings.ReplaceAll(dir, ":", `\:`)+at)
		}
	}
	if hermetic {
		show(repositoryDir, ":"+hermeticMount)
	} else if resolved, err := filepath.EvalSymlinks(repositoryDir); err == nil {
		show(resolved, "")
	}
	for _, dir := range writable {
		resolved, err := filepath.EvalSymlinks(dir)
		if err != nil {
			continue // a run with no GPU has made no lease directory, and Bazel refuses a path that is not there
		}
		show(resolved, "")
		if hermetic || !strings.HasPrefix(resolved, "/dev/shm/") {
			flags = append(flags, "--sandbox_writable_path="+resolved)
		}
	}
	return slices.Compact(flags)
}
