package benchmarks

import (
	"bufio"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

var junitMegabytes = flag.Int("junit-megabytes", 287, "the size of the JUnit files")

// BenchmarkJUnitMemory takes one large file through `gpushard run` into its --junit file and a shard file.
func BenchmarkJUnitMemory(b *testing.B) {
	for name, element := range map[string]func(i int) string{
		"small-cases": func(i int) string {
			return fmt.Sprintf(`<testcase name="Case%d" file="dot_test.cc" line="%d" status="run" result="completed" time="0.001" classname="Dot"/>`, i, i%900)
		},
		"random-text": func(i int) string { // the worst case, since cases are kept compressed
			var text strings.Builder
			for range 150 {
				text.WriteString(rand.Text())
			}
			return fmt.Sprintf(`<testcase name="Case%d" classname="Dot"><failure>%s</failure></testcase>`, i, &text)
		},
	} {
		b.Run(name, func(b *testing.B) {
			dir := harness.Dir(b)
			writeJUnit(b, filepath.Join(dir, "large.xml"), element)
			took, ran := measure(b, dir, harness.Env(b), harness.Binary(b, "gpushard"), "run", "--simulate", "1xgfx942",
				"--junit", "test.xml", "--report-dir", "report", "--", "mv", "large.xml", "test.xml")
			ran.Want(b, 0)
			b.ReportMetric(took.megabytes/float64(*junitMegabytes), "x-file-size")
			b.ReportMetric(took.megabytes, "MB")
			b.ReportMetric(took.seconds, "seconds")
		})
	}
}

func writeJUnit(b *testing.B, path string, element func(i int) string) {
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	out := bufio.NewWriter(file)
	fmt.Fprintln(out, `<testsuite name="Dot">`)
	for i, size := 0, 0; size < *junitMegabytes*1e6; i++ {
		line := element(i)
		fmt.Fprintln(out, line)
		size += len(line) + 1
	}
	fmt.Fprintln(out, `</testsuite>`)
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		b.Fatal(err)
	}
}
