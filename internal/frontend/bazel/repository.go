package bazel

import (
	"bytes"
	"cmp"
	_ "embed" // for the files that go in the repository
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/format/bazelrc"
)

const (
	// repositoryName is not "gpushard", which a workspace that uses our rules has already.
	repositoryName = "gpushard_wrapper"
	wrapperFile    = "gpushard"
	ownProgram     = "/proc/self/exe"
	wrapperTarget  = "wrapper"
	// chainedProgram is where chain.bzl puts the user's wrapper, as seen from a test's working directory.
	chainedProgram = "../gpushard.chained"
)

//go:embed chain.bzl
var chainRule string

//go:embed launch.sh
var launchScript string

//go:embed pin.sh
var pinScript string

// repository is the folder that brings the wrapper into a workspace that has never heard of it.
type repository struct {
	dir string
	// chain is what is kept of the user's own --run_under.
	chain chain
	// liveSettings is the settings file whose edits must change the key, under an rc fragment.
	liveSettings string
}

// injection returns the flag that shows the repository to Bazel, and the wrapper's label.
func (r repository) injection(version bazelrc.Version, options bazelrc.Options) (flag, label string) {
	switch {
	case version.AtLeast(9), version.AtLeast(8) && options.Bool("enable_bzlmod", true):
		return "--inject_repository=" + repositoryName + "=" + r.dir, "@" + repositoryName + "//:" + wrapperTarget
	case version.AtLeast(8), !options.Bool("enable_workspace", true):
		// Bazel 7 crashes on an unknown repository when WORKSPACE is off, and later releases of 8 may
		// refuse to override one. So the folder becomes a package, which needs no repository.
		roots := cmp.Or(options.Value("package_path"), "%workspace%")
		return "--package_path=" + roots + ":" + filepath.Dir(r.dir), "//" + repositoryName + ":" + wrapperTarget
	}
	// With modules on, only the canonical name reaches a repository that no module has asked for.
	return "--override_repository=" + repositoryName + "=" + r.dir, "@@" + repositoryName + "//:" + wrapperTarget
}

// watchFlags undo an option under which Bazel 9 misses a change to the keyed file, and so serves
// one GPU's pass for another. Releases that lack the option never get here.
func watchFlags(options bazelrc.Options) []string {
	const option = "experimental_check_external_other_files"
	if options.Bool(option, true) {
		return nil
	}
	return []string{"--" + option}
}

func isOwnLabel(label string) bool {
	label = strings.TrimLeft(label, "@/")
	return label == repositoryName+"//:"+wrapperTarget || label == repositoryName+":"+wrapperTarget
}

// update leaves alone a file that is right, so that Bazel need not look at it again.
func (r repository) update(name string, data []byte, mode os.FileMode) error {
	path := filepath.Join(r.dir, name)
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return atomicfile.WriteFile(path, data, mode)
}

// copyProgram puts this program in the folder. launched makes the declared wrapper launch.sh, which starts an undeclared copy.
func (r repository) copyProgram(launched bool) error {
	wrapper, err := os.ReadFile(ownProgram)
	if err = cmp.Or(err, os.MkdirAll(r.dir, 0o755)); err != nil {
		return fmt.Errorf("cannot copy this program for Bazel: %w", err)
	}
	var program []byte
	if launched {
		wrapper, program = []byte(launchScript), wrapper
	}
	return cmp.Or(r.update(wrapperFile, wrapper, 0o755), r.update(wrapperFile+"-program", program, 0o755))
}

// write brings the rest of the folder up to date.
func (r repository) write(handoff Handoff) error {
	keyed, err := json.MarshalIndent(handoff.Keyed, "", "  ")
	if err != nil {
		return err
	}
	rules, err := json.Marshal(handoff.Rules)
	if err != nil {
		return err
	}
	if err := r.writeLocal(handoff.Local); err != nil {
		return err
	}
	for _, file := range []struct {
		name string
		data []byte
		mode os.FileMode
	}{
		{keyedFile, keyed, 0o644},
		{rulesFile, rules, 0o644},
		{"WORKSPACE", nil, 0o644},
		{"REPO.bazel", nil, 0o644},
		{"chain.bzl", []byte(chainRule), 0o644},
		{"pin.sh", []byte(pinScript), 0o755},
		{"BUILD.bazel", []byte(r.buildFile(handoff.Keyed.Salted)), 0o644},
	} {
		if err := r.update(file.name, file.data, file.mode); err != nil {
			return err
		}
	}
	if r.liveSettings == "" {
		return nil
	}
	link := filepath.Join(r.dir, liveSettingsFile)
	_ = os.Remove(link) // Symlink reports it if one stays
	return os.Symlink(r.liveSettings, link)
}

func (r repository) writeLocal(local *Local) error {
	data, err := json.Marshal(local)
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(filepath.Join(r.dir, localFile), data, 0o600)
}

func (r repository) buildFile(salted bool) string {
	var b strings.Builder
	data := fmt.Sprintf("%q, %q", wrapperFile, keyedFile)
	if !salted {
		data += fmt.Sprintf(", %q", rulesFile)
	}
	if len(r.chain.words) > 0 {
		b.WriteString(`load(":chain.bzl", "chain", "pin")
pin(name = "pin", script = "pin.sh", testonly = True, tags = ["manual"])
`)
		data += `, ":pin"`
	}
	if label := r.chain.label; label != "" {
		if strings.HasPrefix(label, "//") {
			label = "@@" + label
		}
		// Like --run_under itself, a label setting reaches a target whatever its visibility.
		fmt.Fprintf(&b, `label_setting(name = "users_wrapper", build_setting_default = %s, testonly = True, tags = ["manual"])
chain(name = "chained", actual = ":users_wrapper", testonly = True, tags = ["manual"])
`, strconv.Quote(label))
		data += `, ":chained"`
	}
	fmt.Fprintf(&b, `filegroup(
    name = %q,
    srcs = [%q],
    data = [%s] + glob([%q], allow_empty = True),
    testonly = True,
    tags = ["manual"],
    visibility = ["//visibility:public"],
)
`, wrapperTarget, wrapperFile, data, liveSettingsFile)
	return b.String()
}
