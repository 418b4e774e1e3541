package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"gpushard/internal/base/environ"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/cache/store"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/bep"
)

// Input names one build.
type Input struct {
	// Path is an execution log, a fingerprint or a report folder.
	Path string
	// Events is the build's event file, if there is one.
	Events string
}

// Request asks why a build missed.
type Request struct {
	// With no path, New is the workspace's last build, and Old is the one before New.
	New, Old Input
	// Cache is the address of the cache to ask. Rc files in Dir supply its credentials.
	Cache string
	// Dir is the absolute working directory.
	Dir string
	Env environ.Env
}

// Explain answers the request.
func (r Request) Explain(ctx context.Context) (Explanation, error) {
	var warnings []string
	m := &memory{warn: func(err error) { warnings = append(warnings, err.Error()) }}
	defer m.close()
	if workspace, ok := bazelrc.FindWorkspace(r.Dir); ok {
		if _, lastBuild, err := userFolders(r.Env, workspace); err == nil {
			m.lastBuild = lastBuild
		}
	}
	if r.Old.Path == "" && r.Old.Events != "" {
		return Explanation{}, errors.New("--against-events goes with --against")
	}
	if recorded, ok, err := r.recorded(m.lastBuild); ok || err != nil {
		return recorded, err
	}
	r.New.Path = cmp.Or(r.New.Path, m.lastBuild)

	// Without --cache, the rc files' cache serves only to find the earlier build: two logs may be of any project.
	if r.Cache != "" || r.Old.Path == "" && m.lastBuild != "" {
		endpoint, err := store.Find(r.Cache, bazelrc.CommandLine{}, r.Dir, r.Env)
		if err == nil {
			m.useCache(ctx, endpoint, r.Dir, r.Env, nil)
		} else if r.Cache != "" {
			return Explanation{}, fmt.Errorf("--cache: %w", err)
		}
	}
	build, earlier, err := readBoth(r.New, r.Old)
	if err != nil {
		return Explanation{}, err
	}
	against := r.Old.Path
	if earlier == nil {
		if last, err := ReadExplanation(m.lastBuild); m.lastBuild != "" && err == nil && last.Build == build.ID {
			return last, nil // the log of the last build
		}
		earlier, against = m.recall(ctx, build.ID)
	}
	explanation, err := Explain(build, earlier, m.asker(ctx))
	explanation.Against, explanation.Warnings = against, append(explanation.Warnings, warnings...)
	return explanation, err
}

// recorded returns what was found when the build ended, which is when the cache's evidence was fresh.
func (r Request) recorded(lastBuild string) (explanation Explanation, ok bool, err error) {
	if r.New.Path != "" {
		if info, err := os.Stat(r.New.Path); err == nil && info.IsDir() && r.Old.Path == "" {
			explanation, err = ReadExplanation(r.New.Path)
			return explanation, err == nil, nil
		}
		return explanation, false, nil
	}
	if lastBuild == "" {
		return explanation, false, fmt.Errorf("%s is not in a Bazel workspace, and no ninja build under 'gpushard exec' is recorded for it; "+
			"name an execution log or a report folder", r.Dir)
	}
	explanation, err = ReadExplanation(lastBuild)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("no build of this workspace is recorded; run 'gpushard bazel build' or 'test' first, or name an execution log")
	}
	return explanation, err == nil && (r.Old.Path == "" || explanation.UpToDate), err
}

// readBoth reads two builds at once, and refuses a bad file without waiting for the other.
func readBoth(now, old Input) (build, earlier *fingerprint.Build, err error) {
	var builds [2]*fingerprint.Build
	done := make(chan error, len(builds))
	for i, input := range []Input{now, old} {
		go func() {
			var err error
			if input.Path != "" {
				builds[i], err = input.read()
			}
			done <- err
		}()
	}
	for range builds {
		if err := <-done; err != nil {
			return nil, nil, err
		}
	}
	return builds[0], builds[1], nil
}

func (in Input) read() (*fingerprint.Build, error) {
	var events *bep.Build
	if in.Events != "" {
		var err error
		if events, err = bep.ReadFile(in.Events); err != nil {
			return nil, err
		}
	}
	build, err := readBuild(in.Path)
	if err == nil && events != nil {
		noteEvents(build, events, func(*fingerprint.Setup) {})
	}
	return build, err
}
