package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // for the page's parts
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

var (
	//go:embed page/index.html
	pageSource string
	//go:embed page/style.css
	pageStyle string
	//go:embed page/common.js
	commonScript string
	//go:embed page/memory.js
	memoryScript string
	//go:embed page/timeline.js
	timelineScript string
	//go:embed page/main.js
	mainScript string
)

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New(PageFile).Parse(pageSource)) })

// pageStart is written apart from the template, which would drop the comment that marks the page as ours.
const pageStart = "<!DOCTYPE html>\n<!-- gpushard-page -->\n"

// maxPageOutput is shared among the attempts that failed, so that a run where all did still opens.
const maxPageOutput = 16 << 20

// pageData is what the page's scripts are given. They put it into the document only as text.
type pageData struct {
	Summary
	Tests []pageTest `json:"tests"`
}

type pageTest struct {
	Name     string         `json:"name"`
	Status   result.Status  `json:"status"`
	Message  string         `json:"message,omitempty"`
	Command  int            `json:"command,omitempty"`
	Novelty  result.Novelty `json:"novelty,omitempty"`
	Cached   bool           `json:"cached,omitempty"`
	Log      string         `json:"log,omitempty"`
	Cases    *result.Cases  `json:"cases,omitempty"`
	Attempts []pageAttempt  `json:"attempts,omitempty"`
}

// pageAttempt has its times in seconds. Start counts from the run's, and is null if unknown.
type pageAttempt struct {
	Status      result.Status `json:"status"`
	Lanes       []int         `json:"lanes,omitempty"` // positions in Summary.GPUs
	Whole       bool          `json:"whole,omitempty"` // it had its GPUs to itself
	Spare       bool          `json:"spare,omitempty"` // it ran outside the slots, and used no GPU
	Memory      *uint64       `json:"memory,omitempty"`
	HostMemory  *uint64       `json:"host_memory,omitempty"`
	Start       *float64      `json:"start"`
	Wait        float64       `json:"wait"`
	Time        float64       `json:"time"`
	Cause       result.Cause  `json:"cause,omitempty"`
	Message     string        `json:"message,omitempty"`
	Group       string        `json:"group,omitempty"`
	Workarounds []string      `json:"workarounds,omitempty"`
	Output      string        `json:"output,omitempty"`
}

// pageFact is a line of the page's header.
type pageFact struct{ Name, Value string }

func (s Summary) writePage(w io.Writer) error {
	if _, err := io.WriteString(w, pageStart); err != nil {
		return err
	}
	var table strings.Builder
	s.PrintTable(&table)
	script := "\n'use strict';\n" + commonScript + memoryScript + timelineScript + mainScript
	hash := sha256.Sum256([]byte(script))
	facts := []pageFact{
		{"Command", shellLine(s.Command)}, {"Configs", strings.Join(s.Configs, ", ")}, {"Commit", s.Commit}, {"Settings", s.SettingsFile},
	}
	return pageTemplate().Execute(w, map[string]any{
		"Title": s.headline(), "Table": table.String(), "Rerun": rerunLine(s.Rerun), "Data": s.pageData(), "Commands": s.Commands,
		"Facts": slices.DeleteFunc(facts, func(fact pageFact) bool { return fact.Value == "" }),
		"Style": template.CSS(pageStyle), "Script": template.JS(script), "ScriptHash": base64.StdEncoding.EncodeToString(hash[:]),
	})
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
		data.Tests[i] = pageTest{Name: test.Name, Status: test.Status, Message: test.Message, Novelty: test.Novelty, Command: test.Command, Cached: test.Cached, Log: test.Log, Cases: test.Cases}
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
		Spare: attempt.OffGPU(), Memory: attempt.Usage.PeakGPUMemory, HostMemory: attempt.Usage.PeakHostMemory,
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
