package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // for the page's parts
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"strings"
	"time"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

var (
	//go:embed page/body.html
	pageBody string
	//go:embed page/style.css
	pageStyle string
	//go:embed page/common.js
	commonScript string
	//go:embed page/timeline.js
	timelineScript string
	//go:embed page/main.js
	mainScript string
)

const pageStart = "<!DOCTYPE html>\n<!-- gpushard-page -->\n"

// maxPageOutput is shared among the attempts that failed, so that a run where all did still opens.
const maxPageOutput = 16 << 20

// pageData is what the page's scripts are given. They put it into the document only as text.
type pageData struct {
	Summary
	Tests []pageTest `json:"tests"`
}

type pageTest struct {
	Name     string        `json:"name"`
	Status   result.Status `json:"status"`
	Message  string        `json:"message,omitempty"`
	Cached   bool          `json:"cached,omitempty"`
	Attempts []pageAttempt `json:"attempts,omitempty"`
}

// pageAttempt has its times in seconds. Start counts from the run's, and is null if unknown.
type pageAttempt struct {
	Status      result.Status `json:"status"`
	Lanes       []int         `json:"lanes,omitempty"` // positions in Summary.GPUs
	Whole       bool          `json:"whole,omitempty"` // it had its GPUs to itself
	Start       *float64      `json:"start"`
	Wait        float64       `json:"wait"`
	Time        float64       `json:"time"`
	Cause       result.Cause  `json:"cause,omitempty"`
	Message     string        `json:"message,omitempty"`
	Group       string        `json:"group,omitempty"`
	Workarounds []string      `json:"workarounds,omitempty"`
	Output      string        `json:"output,omitempty"`
}

// writePage does without html/template, whose start-up cost every wrapped test would pay. Users'
// text is in two places only: JSON with "<" escaped, and the table shown where scripts are blocked.
func (s Summary) writePage(w io.Writer) error {
	data, err := json.Marshal(s.pageData())
	if err != nil {
		return err
	}
	var table strings.Builder
	s.printTable(&table)
	script := "\n'use strict';\n" + commonScript + timelineScript + mainScript
	hash := sha256.Sum256([]byte(script))
	_, err = fmt.Fprintf(w, pageStart+`<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-%s'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gpushard: %s</title>
<style>
%s</style>
<pre id="plain">%s
The timeline needs scripts. If your CI server blocks them, download this file and open it.</pre>
%s<script id="data" type="application/json">%s</script>
<script>%s</script>
</html>
`, base64.StdEncoding.EncodeToString(hash[:]), html.EscapeString(s.headline()), pageStyle,
		html.EscapeString(table.String()), pageBody, data, script)
	return err
}

func (s Summary) pageData() pageData {
	lanes := map[place]int{}
	for i, row := range s.GPUs {
		lanes[placeOf(row.GPU)] = i
	}
	withOutput := 0
	for _, test := range s.Tests {
		for _, attempt := range test.Attempts {
			withOutput += min(1, len(attempt.Output))
		}
	}
	data := pageData{Summary: s, Tests: make([]pageTest, len(s.Tests))}
	for i, test := range s.Tests {
		data.Tests[i] = pageTest{Name: test.Name, Status: test.Status, Message: test.Message, Cached: test.Cached}
		for _, attempt := range test.Attempts {
			shown := showAttempt(attempt, maxPageOutput/max(1, withOutput))
			if !test.Cached {
				shown.Start = offset(s.Start, cmp.Or(attempt.Start, attempt.Queued))
				for _, gpu := range attempt.GPUs {
					shown.Lanes = append(shown.Lanes, lanes[placeOf(gpu)])
				}
			}
			data.Tests[i].Attempts = append(data.Tests[i].Attempts, shown)
		}
	}
	return data
}

func showAttempt(attempt result.Attempt, outputLimit int) pageAttempt {
	shown := pageAttempt{
		Status: attempt.Status, Cause: attempt.Cause, Message: attempt.Message,
		Whole: attempt.Share >= 1, Group: attempt.Group, Workarounds: attempt.Workarounds,
		Wait:   seconds(span{attempt.Queued, attempt.Start}.length()),
		Time:   seconds(span{attempt.Start, attempt.End}.length()),
		Output: junit.CleanText(result.CutMiddle(attempt.Output, outputLimit)),
	}
	if attempt.Status.IsFailure() {
		shown.Message = attempt.Describe()
	}
	return shown
}

func offset(origin, at time.Time) *float64 {
	if at.IsZero() {
		return nil
	}
	return new(seconds(at.Sub(origin)))
}
