package script

import (
	"strings"
	"testing"
)

func TestWithStandIns(t *testing.T) {
	// @ marks where a stand-in belongs.
	for _, marked := range []string{
		"@/usr/bin/ctest --force-new-ctest-process",
		"cd /b && @/usr/bin/ctest\n",
		"cd /b && @/usr/bin/ctest -L a && @/usr/bin/ctest -L b",
		`cd "/a b" && "/c d/cmake" -E env A=1 @"/c d/ctest" -V`,
		"A=1 timeout 10 @/opt/bin/bazelisk test //...",
		`bash -c "@/usr/bin/ctest -R a"`,
		"cd /b && @/usr/bin/cmake --build . --target test",
		"/usr/bin/cmake -E copy /usr/bin/ctest /b/ctest",
		"/usr/bin/cmake -DCTEST=/usr/bin/ctest -P run.cmake",
		"cd /src/bazel && /usr/bin/ctest-like -o /b/ninja",
		"/usr/bin/ctest --launch --target-name a -- /usr/bin/cc a.c",
	} {
		want := strings.ReplaceAll(marked, "@", "/p/gpushard "+standInWord+" ")
		if got := withStandIns(strings.ReplaceAll(marked, "@", ""), "/p"); got != want || withStandIns(got, "/p") != want {
			t.Errorf("got  %q\nwant %q, the second time too", got, want)
		}
	}
}
