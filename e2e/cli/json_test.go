package cli_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// jsonArguments has what each command that takes --json needs besides. The test fails for one that is missing here.
var jsonArguments = map[string]string{
	"gpus": "", "status": "", "doctor": "", "bazelrc": "", "history": "",
	"quarantine list": "", "workarounds list": "", "cache doctor": "",
	"workarounds verify": "--runs 1 --name t -- false",
	"cache probe":        "./disk",
	"cache setup":        "--cache grpcs://cache.invalid",
	"cache explain":      "released/build-3",
	"report":             "--report-dir merged --merge released/shard-1 released/shard-2",
	"run":                "--dry-run -- true",
	"sweep":              "--grid i=1 --run true --out sweep.tsv --report-dir sweep",
	"bench":              "--update --baseline baseline.json --max-runs 10 -- true",
}

// releasedWithVersion lists the commands whose JSON had the field "version" when it was released.
var releasedWithVersion = map[string]bool{"status": true, "quarantine list": true, "workarounds list": true, "workarounds verify": true}

type versions struct {
	FormatVersion int `json:"format_version"`
	Version       any `json:"version"`
}

func TestEveryJSONOutputAndFileHasAFormatVersion(t *testing.T) {
	dir := harness.Dir(t)
	env := harness.Env(t).With("GPUSHARD_SIMULATE", "2xgfx942").With("XDG_CACHE_HOME", filepath.Join(dir, "cache"))
	bazel, base := filepath.Join(dir, "bazel"), harness.Dir(t)
	env = env.With("GPUSHARD_BAZEL", bazel).With("BAZEL", harness.Bazel(t, "7.7.1")).With("BASE", base)
	harness.WriteFiles(t, dir, map[string]string{
		"bazel":     "#!/bin/sh\n" + `[ "$1" = --version ] || set -- --output_base="$BASE" "$@"; exec "$BAZEL" "$@"`,
		"WORKSPACE": "", ".bazelrc": "", "disk/keep": "",
		"gpushard.toml": "[[workaround]]\nname = 'w'\nmatch = 't'\nenv = {X = '1'}\nreason = 'r'\nexpires = 2999-01-01\n",
	})
	t.Cleanup(func() { harness.Run(t, dir, env, bazel, "shutdown") })
	if err := os.CopyFS(filepath.Join(dir, "released"), os.DirFS("../compat/testdata/b4bd07b")); err != nil {
		t.Fatal(err)
	}
	for command, help := range helpOf(t, env) {
		name := strings.TrimPrefix(command, "gpushard ")
		// One function prints the dry run of every front end, so "run" stands for those that need a project.
		if !strings.Contains(help, "  --json ") || strings.Contains(help, "print the dry run's list as JSON") && name != "run" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			arguments, listed := jsonArguments[name]
			if !listed {
				t.Fatal("add this command to jsonArguments")
			}
			got := harness.Run(t, dir, env, strings.Fields(command+" --json "+arguments)...)
			var has versions
			if err := json.Unmarshal([]byte(got.Stdout), &has); err != nil || has.FormatVersion < 1 || releasedWithVersion[name] && has.Version != 1.0 {
				t.Errorf("%v, %+v:\n%s%s", err, has, got.Stdout, got.Stderr)
			}
		})
	}

	files := 0
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "released" {
			return fs.SkipDir
		}
		if filepath.Ext(path) == ".json" && filepath.Base(path) != "events.json" { // that one is Bazel's
			files++
			var has versions
			if err := json.Unmarshal([]byte(harness.ReadFile(t, path)), &has); err != nil || has.FormatVersion < 1 {
				t.Errorf("%s has no format_version: %v", path, err)
			}
		}
		return err
	})
	if err != nil || files < 3 {
		t.Errorf("found %d JSON files: %v", files, err)
	}
}
