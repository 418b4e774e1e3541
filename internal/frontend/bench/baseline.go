package bench

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/charset"
	"gpushard/internal/base/console"
	"gpushard/internal/host/gpu"
)

const (
	baselineFormat = 1
	// suiteFormat marks a file with the benchmarks of a suite, which a reader of format 1 would take for one.
	suiteFormat     = 2
	maxBaselineSize = 64 << 20
)

// Hardware is what must be equal for times to be comparable. One architecture covers GPUs of very
// different speed. Driver and ROCm versions are left out: an upgrade is a change worth measuring.
type Hardware struct {
	Arch      string `json:"arch"`
	Model     string `json:"model"`
	GPUs      int    `json:"gpus"`
	Simulated bool   `json:"simulated"`
}

func (h Hardware) String() string {
	class := gpu.Class{Arch: h.Arch, Model: h.Model, Simulated: h.Simulated}
	if h.GPUs > 1 {
		return fmt.Sprintf("%d x %s", h.GPUs, class)
	}
	return class.String()
}

// baselineKey picks one entry of a baseline file.
type baselineKey struct {
	// Name is --name, and may be empty.
	Name string `json:"name,omitempty"`
	Hardware
	ID
}

// suite returns the key that all benchmarks read with one --metric share.
func (k baselineKey) suite() baselineKey {
	k.Benchmark = ""
	return k
}

func (k baselineKey) String() string {
	text := k.Hardware.String() + ", wall time"
	if k.Metric != "" {
		text = k.Hardware.String() + ", --metric '" + k.Metric + "'"
	}
	if k.Name != "" {
		text += ", --name '" + k.Name + "'"
	}
	if k.Benchmark != "" {
		text += ", benchmark " + k.Benchmark
	}
	return console.Printable(text)
}

type baseline struct {
	baselineKey
	// Command is what was measured. It is no part of the key, since paths change between checkouts.
	Command string `json:"command,omitempty"`
	// Unit is that of the samples, such as "s" or "B/s". Entries without Converted come from a
	// release that knew only times, and kept other numbers as they were printed.
	Unit      string    `json:"unit"`
	Converted bool      `json:"converted,omitempty"`
	Recorded  time.Time `json:"recorded"`
	Samples   []float64 `json:"samples"`
}

type baselineFile struct {
	FormatVersion int        `json:"format_version"`
	Baselines     []baseline `json:"baselines"`
}

// readBaselines takes a missing or empty file as one with no entries.
func readBaselines(path string) (baselineFile, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxBaselineSize+1))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return baselineFile{}, fmt.Errorf("cannot read the baseline: %w", err)
	}
	parsed, err := parseBaselines(data)
	if err != nil {
		return baselineFile{}, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

func parseBaselines(data []byte) (baselineFile, error) {
	const fix = "restore it, or delete it and record it again with --update"
	if len(data) > maxBaselineSize {
		return baselineFile{}, fmt.Errorf("it is over %s, so it is no baseline file", console.Size(maxBaselineSize))
	}
	if data = bytes.TrimSpace(charset.ToUTF8(data)); len(data) == 0 {
		return baselineFile{FormatVersion: baselineFormat}, nil
	}
	var file baselineFile
	err := json.Unmarshal(data, &file)
	switch {
	case file.FormatVersion > suiteFormat:
		return baselineFile{}, fmt.Errorf("its format version is %d, and this gpushard reads %d; upgrade gpushard", file.FormatVersion, suiteFormat)
	case err != nil:
		return baselineFile{}, fmt.Errorf("it is not a baseline file (%w); %s", err, fix)
	case file.FormatVersion < baselineFormat || file.Baselines == nil:
		return baselineFile{}, errors.New("it is not a baseline file; give --baseline another path")
	}
	for _, entry := range file.Baselines {
		if n := len(entry.Samples); n < FewestRuns || n > MostRuns || !usable(slices.Min(entry.Samples)) || !usable(slices.Max(entry.Samples)) {
			return baselineFile{}, fmt.Errorf("the entry for %s does not hold %d to %d positive samples; %s", entry.baselineKey, FewestRuns, MostRuns, fix)
		}
	}
	return file, nil
}

// usable reports whether ratios of such numbers are finite and mean something.
func usable(sample float64) bool { return sample >= 1e-100 && sample <= 1e100 }

// find returns the entries of one suite. Its error lists what the file does hold, so that the difference can be seen.
func (f baselineFile) find(path string, key baselineKey) (found []baseline, err error) {
	const maxListed = 8
	var others []string
	for _, entry := range f.Baselines {
		if entry.suite() == key {
			found = append(found, entry)
		} else if other := "\n  it has one for " + entry.suite().String(); !slices.Contains(others, other) &&
			(len(others) < maxListed || entry.Arch == key.Arch && len(others) < 2*maxListed) {
			others = append(others, other)
		}
	}
	if found == nil {
		err = fmt.Errorf("%s has no baseline for %s; record one with --update%s", path, key, strings.Join(others, ""))
	}
	return found, err
}

// updateBaseline removes the entries with the outdated keys, and puts in the new ones. It holds a
// lock on the folder meanwhile, since the jobs of several architectures may share a file.
func updateBaseline(path string, entries []baseline, outdated ...baselineKey) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = unix.Flock(int(folder.Fd()), unix.LOCK_EX) // NFS cannot lock a folder; the rename is still atomic
	file, err := readBaselines(path)
	if err != nil {
		return err
	}
	leaving := map[baselineKey]bool{}
	for _, key := range outdated {
		leaving[key] = true
	}
	for _, entry := range entries {
		if leaving[entry.baselineKey] = true; entry.Benchmark != "" {
			file.FormatVersion = suiteFormat
		}
	}
	file.Baselines = append(slices.DeleteFunc(file.Baselines, func(old baseline) bool { return leaving[old.baselineKey] }), entries...)
	slices.SortFunc(file.Baselines, func(a, b baseline) int {
		return cmp.Or(cmp.Compare(a.Arch, b.Arch), cmp.Compare(a.String(), b.String()))
	})
	return writeJSON(path, file)
}

func writeJSON(path string, value any) error {
	return atomicfile.Write(path, 0o666, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	})
}
