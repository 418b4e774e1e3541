package report_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/report"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

const pytestFile = `import pytest
def test_passes(record_property):
    record_property("tile", 64)
def test_fails():
    print("\x1b[31m\0")
    assert 1 == 2
@pytest.mark.skip(reason="no FP8")
def test_skipped():
    pass
`

const absltestFile = `from absl.testing import absltest
class Dot(absltest.TestCase):
    def test_passes(self):
        pass
    def test_fails(self):
        self.assertEqual(1, 2)
    @absltest.skip("no FP8")
    def test_skipped(self):
        pass
absltest.main()
`

// frameworkXML returns what the real pytest and absltest write for a pass, a failure and a skip.
func frameworkXML(t *testing.T) map[string][]byte {
	t.Helper()
	dir, pytest := t.TempDir(), harness.Tool(t, "pytest")
	harness.WriteFiles(t, dir, map[string]string{"test_a.py": pytestFile, "b.py": absltestFile})
	python := filepath.Join(filepath.Dir(pytest), "python3")
	harness.Run(t, dir, os.Environ(), pytest, "--junitxml=pytest.xml", "-o", "junit_logging=all").Want(t, 1, "1 failed")
	harness.Run(t, dir, os.Environ(), python, "b.py", "--xml_output_file=./absltest.xml").Want(t, 1, "failures=1")
	return map[string][]byte{
		"pytest":   []byte(harness.ReadFile(t, filepath.Join(dir, "pytest.xml"))),
		"absltest": []byte(harness.ReadFile(t, filepath.Join(dir, "absltest.xml"))),
	}
}

func TestXML(t *testing.T) {
	var anyBytes []byte
	for b := range 256 {
		anyBytes = append(anyBytes, byte(b))
	}
	dir, run := t.TempDir(), sampleRun(40)
	for framework, xml := range frameworkXML(t) {
		for _, status := range []result.Status{result.Passed, result.Failed, result.Crashed, result.Infrastructure, result.NotRun} {
			whole := result.Attempt{Status: status, GPUs: run.Pool[:2], Output: string(anyBytes), FrameworkXML: xml, Group: "]]>"}
			torn := whole
			torn.FrameworkXML = xml[:len(xml)*3/4]
			test := result.Test{Name: framework + string(status) + string(anyBytes), Status: status, Attempts: []result.Attempt{torn, whole}}
			run.Tests = append(run.Tests, test)
			test.Attempts = []result.Attempt{whole, torn}
			if err := junit.FromTest(test).WriteFile(filepath.Join(dir, framework+"-"+string(status)+".xml")); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := report.Write(dir, run); err != nil {
		t.Fatal(err)
	}
	xmllint := harness.Tool(t, "xmllint")

	t.Run("keeps the frameworks' cases", func(t *testing.T) {
		for _, query := range []string{
			`//testcase[@classname="test_a" and @name="test_fails"]/failure`,
			`//testcase[@classname="test_a" and @name="test_fails"]/rerunFailure/stackTrace`,
			`//testcase[@classname="test_a" and @name="test_skipped"]/skipped[@message="no FP8"]`,
			`//testcase[@classname="test_a" and @name="test_passes" and not(failure)]`,
			`//property[@name="test_a.test_passes:tile" and @value="64"]`,
			`//testcase[@classname="__main__.Dot" and @name="test_fails"]/failure`,
			`//testcase[@classname="__main__.Dot" and @name="test_skipped"]/skipped`,
			`//testcase[@classname="__main__.Dot" and @name="test_passes" and not(failure)]`,
		} {
			if found := harness.Run(t, dir, nil, xmllint, "--xpath", "boolean("+query+")", "shard-0.xml"); strings.TrimSpace(found.Stdout) != "true" {
				t.Errorf("nothing matches %s %s", query, found.Stderr)
			}
		}
	})

	t.Run("fits the schema", func(t *testing.T) {
		files, _ := filepath.Glob(filepath.Join(dir, "*.xml"))
		argv := []string{xmllint, "--noout", "--schema", harness.Outside(t, "junit/junit-10.xsd")}
		harness.Run(t, dir, nil, slices.Concat(argv, files)...).Want(t, 0, "shard-7.xml validates", "pytest-crashed.xml validates")
	})
}
