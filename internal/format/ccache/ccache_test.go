package ccache_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/format/ccache"
)

func TestStatsLogHasOneResultForEachObject(t *testing.T) {
	got, err := ccache.ReadStatsLog(strings.NewReader("# a.c\ncache_miss\ndirect_cache_miss\nlocal_storage_miss\n" +
		"# a.c\ndirect_cache_miss\nlocal_storage_hit\npreprocessed_cache_hit\n" +
		"# b.c\nunsupported_compiler_option\n# broken.c\ncompile_failed\ndirect_cache_miss\n"))
	want := map[string][]ccache.Result{"a.c": {ccache.Miss, ccache.Hit}, "b.c": {"unsupported_compiler_option"}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, and (-want +got):\n%s", err, diff)
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]uint64{"5.0G": 5e9, "5.0 GiB": 5 << 30, "1.5 kB": 1500, "0": 0, "": 0, "512 bytes": 512} {
		if got := ccache.Size(text); got != want {
			t.Errorf("%q is %d, want %d", text, got, want)
		}
	}
}
