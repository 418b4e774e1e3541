package jit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/records"
	"gpushard/internal/cache/store"
)

const (
	// maxImported bounds the folders that are fetched because the last run imported their compilers.
	maxImported = 16
	// stampSuffix marks the file beside a folder that says which archive was last merged into it.
	stampSuffix   = ".stamp"
	maxRecordSize = 64 << 10
)

var pace = store.Pace{Request: 500 * time.Millisecond, BytesPerSecond: 1 << 20}

// summary is the small record beside an archive, which spares a host that has it the download. Under
// the front end's name, it lists the folders whose compilers the last run imported.
type summary struct {
	FormatVersion int      `json:"format_version"`
	Stamp         string   `json:"stamp,omitempty"`
	Imported      []string `json:"imported,omitempty"`
}

// remote moves folders through the cache, each as one archive for each branch.
type remote struct {
	*Cache
	budget *store.Budget
	scope  records.Scope
	// stamps are those of the archives that were restored, by folder name.
	stamps map[string]string
	// lastImported is the list that the cache had as the run started.
	lastImported []string
}

func openRemote(c *Cache, scope records.Scope) *remote {
	budget := store.NewBudget(store.NewClient(*c.options.Endpoint), pace, c.options.Warn)
	return &remote{Cache: c, budget: budget, scope: scope, stamps: map[string]string{}}
}

func (r *remote) key(branch records.Scope, name string) store.Key {
	return branch.Key(fmt.Sprintf("jit-%d/%s/%s", formatVersion, filepath.Base(r.Class), name))
}

// restore fetches the folders of the compilers that were found, and of those that the last run
// imported: a test may bring its own, and cannot reach the cache from its sandbox.
func (r *remote) restore(ctx context.Context) {
	last, _ := r.loadSummary(ctx, r.options.Tool)
	r.lastImported = slices.DeleteFunc(last.Imported[:min(len(last.Imported), maxImported)], func(name string) bool { return !isFolderName(name) })
	for _, name := range slices.AppendSeq(slices.Clone(r.lastImported), maps.Values(r.Names)) {
		if _, done := r.stamps[name]; !done {
			r.stamps[name] = r.fetch(ctx, name)
		}
	}
}

func (r *remote) save(ctx context.Context) {
	defer r.budget.Close()
	if r.budget.Endpoint().ReadOnly {
		return
	}
	for _, name := range r.inUse() {
		if ctx.Err() != nil || r.budget.Spent() {
			return
		}
		if err := r.upload(ctx, name); err != nil && ctx.Err() == nil && !errors.Is(err, errChanged) {
			r.budget.Warn("save "+describe(name), err)
		}
	}
	if imported := r.imported(); len(imported) > 0 && !slices.Equal(imported, r.lastImported) {
		r.saveSummary(ctx, r.options.Tool, summary{Imported: imported})
	}
}

// fetch merges a folder's archive into it. It returns the archive's stamp, or nothing if there is none.
func (r *remote) fetch(ctx context.Context, name string) (stamp string) {
	found, branch := r.loadSummary(ctx, name)
	folder := filepath.Join(r.Class, name)
	merged, _ := os.ReadFile(folder + stampSuffix)
	if entries, _ := os.ReadDir(folder); found.Stamp == "" || found.Stamp == string(merged) && len(entries) > 0 {
		return found.Stamp
	}
	switch size, err := r.download(ctx, r.key(branch, name+"/archive"), name); {
	case err != nil && ctx.Err() == nil:
		r.budget.Warn("load "+describe(name), err)
	case err == nil && size > 0:
		r.options.Note("restored %s: %s from branch %s", describe(name), console.Size(uint64(size)), console.Printable(branch.Branch))
		_ = os.WriteFile(folder+stampSuffix, []byte(found.Stamp), 0o600) // without it the archive is fetched again
		return found.Stamp
	}
	return ""
}

// download returns the archive's size, or 0 if the cache did not give it. Nothing of an archive is
// used unless all of it is sound.
func (r *remote) download(ctx context.Context, key store.Key, name string) (int64, error) {
	archive, err := r.temporaryFile()
	if err != nil {
		return 0, err
	}
	defer archive.Close()
	const tarOverhead = 2048 // bytes for each file, before compression
	if !r.budget.Get(ctx, describe(name), key, r.options.MaxSize+maxFiles*tarOverhead, archive) {
		return 0, nil
	}
	size, err := archive.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	staging, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(staging) }() // failing that, it goes with the run's folder
	folder := filepath.Join(r.Class, name)
	if err := unpack(ctx, io.NewSectionReader(archive, 0, size), staging, folder, r.options.MaxSize); err != nil {
		return 0, err
	}
	return size, errors.Join(os.MkdirAll(folder, 0o700), merge(staging, folder))
}

// upload sends a folder if it holds anything new.
func (r *remote) upload(ctx context.Context, name string) error {
	folder := filepath.Join(r.Class, name)
	changedFrom := func(stamp string) (listing, error) {
		entries, err := list(folder)
		if entries, _ = entries.split(r.options.MaxSize); err != nil || entries.stamp() == stamp {
			return nil, err
		}
		return entries, nil
	}
	entries, err := changedFrom(r.stamps[name])
	if len(entries) > 0 {
		// Another shard of this branch may have saved its kernels meanwhile.
		entries, err = changedFrom(r.fetch(ctx, name))
	}
	if len(entries) == 0 || r.budget.Spent() {
		return err
	}
	archive, err := r.temporaryFile()
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := pack(ctx, archive, folder, entries); err != nil {
		return err
	}
	size, err := archive.Seek(0, io.SeekCurrent)
	stamp := entries.stamp()
	if err == nil && r.budget.Put(ctx, describe(name), r.key(r.scope, name+"/archive"), archive, size) && r.saveSummary(ctx, name, summary{Stamp: stamp}) {
		r.options.Note("saved %s: %s", describe(name), console.Size(uint64(size)))
		err = os.WriteFile(folder+stampSuffix, []byte(stamp), 0o600)
	}
	return err
}

// loadSummary returns the zero summary if no branch has one.
func (r *remote) loadSummary(ctx context.Context, name string) (summary, records.Scope) {
	for _, branch := range r.scope.Branches() {
		var data bytes.Buffer
		var found summary
		if r.budget.Get(ctx, "the JIT caches", r.key(branch, name), maxRecordSize, &data) && json.Unmarshal(data.Bytes(), &found) == nil {
			return found, branch
		}
	}
	return summary{}, r.scope
}

func (r *remote) saveSummary(ctx context.Context, name string, s summary) bool {
	s.FormatVersion = formatVersion
	data, _ := json.Marshal(s) // it holds only text
	return r.budget.Put(ctx, "the JIT caches", r.key(r.scope, name), bytes.NewReader(data), int64(len(data)))
}

// temporaryFile returns a file that is gone once it is closed.
func (r *remote) temporaryFile() (*os.File, error) {
	file, err := os.CreateTemp(r.Dir, "")
	if err == nil {
		_ = os.Remove(file.Name()) // failing that, it goes with the run's folder
	}
	return file, err
}

func describe(name string) string {
	cache, _, _ := strings.Cut(name, "-")
	return "the JIT cache of " + map[string]string{"jax": "JAX", "triton": "Triton", "inductor": "Inductor", "miopen": "MIOpen"}[cache]
}
