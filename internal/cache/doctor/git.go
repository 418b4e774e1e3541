package doctor

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/environ"
)

// gitTimeout bounds each question, since no finding depends on the sizes.
const gitTimeout = 15 * time.Second

// repository answers questions about a checkout. Without git, it knows nothing.
type repository struct {
	// root is the workspace when that is in no repository.
	root string
	// sizes returns the packed bytes of all history and of the last commit's files, or zeros.
	sizes func() (history, tip uint64)

	run     func(stdin string, stdout io.Writer, args ...string) error
	ignored map[string]bool
}

func findRepository(ctx context.Context, workspace string, env environ.Env) *repository {
	r := &repository{root: workspace, ignored: map[string]bool{}}
	for dir := workspace; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, ".git")) {
			r.root = dir
			break
		}
	}
	r.sizes = sync.OnceValues(r.measure)
	r.run = func(stdin string, stdout io.Writer, args ...string) error {
		ctx, cancel := context.WithTimeout(ctx, gitTimeout)
		defer cancel()
		// A repository's own settings could name a monitor program for git to start.
		command := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...)
		command.Dir, command.Env, command.Stdin, command.Stdout = r.root, env, strings.NewReader(stdin), stdout
		return command.Run()
	}
	return r
}

func (r *repository) output(args ...string) string {
	var out strings.Builder
	if r.run("", &out, args...) != nil {
		return ""
	}
	return strings.TrimSpace(out.String())
}

func (r *repository) ignores(path string) bool {
	if _, asked := r.ignored[path]; !asked {
		r.ignored[path] = r.output("check-ignore", "--", path) != ""
	}
	return r.ignored[path]
}

func (r *repository) measure() (history, tip uint64) {
	// A shallow or partial clone lacks what would be measured, and a partial one would fetch it.
	if r.output("rev-parse", "--is-shallow-repository") != "false" ||
		r.output("config", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`) != "" {
		return 0, 0
	}
	const skipMissing = "--missing=allow-any" // mirrors often leave out large files
	history, err := strconv.ParseUint(r.output("rev-list", "--all", "--objects", "--disk-usage", "--use-bitmap-index", skipMissing), 10, 64)
	var packed byteCounter
	if err != nil || r.run(r.output("rev-parse", "HEAD^{tree}")+"\n", &packed, "pack-objects", "--revs", "--stdout", "-q", skipMissing) != nil {
		return 0, 0
	}
	return history, uint64(packed)
}

type byteCounter uint64

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}
