package exec_test

import (
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

func cmakeProject(t *testing.T, version string) *project {
	p := newProject(t, 2, map[string]string{
		"src/CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\nfind_program(FOUND ctest)\nadd_subdirectory(tests)\n",
		"src/tests/CMakeLists.txt": "add_test(NAME a COMMAND " + leased + ")\n" +
			"add_custom_target(check COMMAND ${CMAKE_COMMAND} -E env A=1 ${CMAKE_CTEST_COMMAND} -C Debug --output-on-failure)\n",
	})
	p.env = p.env.With("PATH", filepath.Dir(harness.Ctest(t, version))+":"+p.env.Get("PATH")+":"+filepath.Dir(harness.Tool(t, "ninja")))
	return p
}

func TestBuildTargetsThatCallCtest(t *testing.T) {
	for _, c := range []struct{ generator, version, targets string }{
		{"Ninja", harness.DebianCtest, "ninja -C build test; (cd build; ninja -j2 check); cmake --build build --target check"},
		{"Ninja Multi-Config", "4", "ninja -C build -f build-Release.ninja test; ninja -C build check; cmake --build build --config Release -t test -- -j1"},
		{"Unix Makefiles", "3.20", "make -C build test; make -j2 -C build/tests check; cmake --build build --target check"},
	} {
		t.Run(c.generator, func(t *testing.T) {
			p := cmakeProject(t, c.version)
			p.exec("set -e; cmake -S src -B build -G '"+c.generator+"'; cmake --build build; "+c.targets).Want(t, 0)
			p.wantParts("ctest a=passed", "ctest a (2)=passed", "ctest a (3)=passed")
			// ctest's logs quote the command that it started.
			p.plain("! grep -rE 'gpushard-(stand|[0-9])' build --exclude-dir=Testing").Want(t, 0)
			if plain := p.plain("cmake --build build --target check"); plain.Code == 0 || !strings.Contains(plain.Stdout, "1 tests failed") {
				t.Errorf("the test still gets a lease without gpushard:\n%s", plain.Stdout)
			}
		})
	}
}

func TestTestsOfTheDefaultTarget(t *testing.T) {
	p := cmakeProject(t, harness.DebianCtest)
	p.plain(`echo 'add_custom_target(always ALL COMMAND ${CMAKE_CTEST_COMMAND})' >>src/CMakeLists.txt && cmake -S src -B build -G Ninja`).Want(t, 0)
	p.exec("set -e; ninja -C build; cmake --build build -j 2").Want(t, 0)
	p.wantParts("ctest a=passed", "ctest a (2)=passed")
}

func TestATreeThatIsOutOfDateIsRegenerated(t *testing.T) {
	p := cmakeProject(t, harness.DebianCtest)
	p.plain("cmake -S src -B build -G Ninja && touch -d '1 hour ago' build/build.ninja && echo 'add_test(NAME b COMMAND false)' >>src/CMakeLists.txt").Want(t, 0)
	harness.Run(t, p.dir, p.env, "gpushard", "exec", "--report-dir=report", "--", harness.Tool(t, "ninja"), "-C", "build", "test").Want(t, 1, "Re-running CMake")
	p.wantParts("ctest a=passed b=failed")
}

func TestARecordedStandInOutlastsTheRun(t *testing.T) {
	p := cmakeProject(t, harness.DebianCtest)
	p.exec(`cmake -S src -B build -G Ninja -DCMAKE_MAKE_PROGRAM="$(command -v ninja)" && cmake --build build -t test`).Want(t, 0)
	p.wantParts("ctest a=passed")
	p.plain("grep stand-ins build/CMakeCache.txt && cmake --build build -t test").Want(t, 1, "1 tests failed")
}
