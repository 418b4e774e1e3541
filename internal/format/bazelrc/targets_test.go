package bazelrc_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gpushard/internal/format/bazelrc"
)

func TestFileTargets(t *testing.T) {
	dir := t.TempDir()
	const rc = "test:list -k -- \\\n//a/... \\\n-//a:b\nbuild:ci --config=list //c\ntest:unused //d\n"
	if err := os.WriteFile(filepath.Join(dir, "rc"), []byte(rc), 0o644); err != nil {
		t.Fatal(err)
	}
	invocation, err := bazelrc.Reader{Dir: dir}.Load(bazelrc.Split([]string{"--nosystem_rc", "--bazelrc=rc", "test", "--config=ci", "//e"}))
	if got, want := invocation.FileTargets(), []string{"//c", "//a/...", "-//a:b"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
