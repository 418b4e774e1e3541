package lit

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	"gpushard/internal/report/junit"
)

// casesAsXML turns the JSON that lit has googletest write into JUnit XML, so that reports name each
// case of a shard. It returns nil for anything else.
func casesAsXML(results []byte) []byte {
	var program struct {
		Suites []struct {
			Name  string
			Cases []struct {
				Name, Result, Time string
				Failures           []struct{ Failure string }
			} `json:"testsuite"`
		} `json:"testsuites"`
	}
	if len(results) == 0 || json.Unmarshal(results, &program) != nil {
		return nil
	}
	var document junit.Document
	for _, from := range program.Suites {
		suite := junit.Suite{Name: from.Name}
		for _, c := range from.Cases {
			if c.Result == "SUPPRESSED" { // disabled, and lit leaves it out too
				continue
			}
			took, _ := time.ParseDuration(c.Time)
			converted := junit.Case{Name: c.Name, Classname: from.Name, Seconds: took.Seconds()}
			var failures []string
			for _, failure := range c.Failures {
				failures = append(failures, failure.Failure)
			}
			if len(failures) > 0 {
				converted.Outcomes = []junit.Outcome{{Kind: junit.Failure, Message: failures[0], Text: strings.Join(failures, "\n")}}
			} else if c.Result == "SKIPPED" {
				converted.Outcomes = []junit.Outcome{{Kind: junit.Skipped}}
			}
			suite.Cases, suite.Seconds = append(suite.Cases, converted), suite.Seconds+converted.Seconds
		}
		if len(suite.Cases) > 0 {
			document.Suites = append(document.Suites, suite)
		}
	}
	var xml bytes.Buffer
	if len(document.Suites) == 0 || document.Write(&xml) != nil {
		return nil
	}
	return xml.Bytes()
}
