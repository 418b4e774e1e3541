package records

import (
	"os"
	"path/filepath"
	"testing"

	"gpushard/internal/cache/store"
)

// The two files are from a directory cache that the first release wrote.
func TestRecordOfTheFirstReleaseOpens(t *testing.T) {
	const (
		action  = "ac/81/81f97a1774a0a9d14392f9209b2fb223b860cc70538a1ab99f04fa53e39c6562"
		hash    = "4b02fba44c1cea7695eac95b1134389dbd6a5b85cbee66fcec65cb1858350e7a"
		entry   = "\x12N\n\x06record\x12D\n@" + hash + "\x10\x16"
		content = "from the first release"
	)
	dir := t.TempDir()
	for name, data := range map[string]string{action: entry, "cas/4b/" + hash: content} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(data), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	endpoint, err := store.FromURL(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	client, scope := Open(endpoint, func(err error) { t.Error(err) }), Scope{Project: "example.com/team/repo", Branch: "main"}
	if got, _ := client.Load(t.Context(), scope, "lit-timings"); string(got.Data) != content {
		t.Errorf("got %q", got.Data)
	}
	client.Save(t.Context(), scope, "lit-timings", []byte(content))
	if got, _ := os.ReadFile(filepath.Join(dir, action)); string(got) != entry {
		t.Errorf("the first release could not read the entry %q", got)
	}
}
