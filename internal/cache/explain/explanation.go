// Package explain says why Bazel missed its cache, and records each build so that it can.
package explain

import (
	"gpushard/internal/cache/doctor"
	"gpushard/internal/result"
)

// FormatVersion is the version of an Explanation's JSON form.
const FormatVersion = 1

// Kind is a class of reasons for a miss.
type Kind string

// The kinds.
const (
	NoCache          Kind = "no-cache"
	CacheError       Kind = "cache-error"
	Env              Kind = "env"
	Platform         Kind = "platform"
	AbsolutePath     Kind = "absolute-path"
	Args             Kind = "args"
	Toolchain        Kind = "toolchain"
	Nondeterministic Kind = "nondeterministic"
	Stamp            Kind = "stamp"
	Uncacheable      Kind = "uncacheable"
	NotUploaded      Kind = "not-uploaded"
	Evicted          Kind = "evicted"
	Source           Kind = "source"
	New              Kind = "new"
	Unknown          Kind = "unknown"
)

// kindOrder breaks ties between causes of equal cost: what must be fixed first comes first.
var kindOrder = []Kind{
	NoCache, CacheError, Env, Platform, AbsolutePath, Args, Toolchain, Nondeterministic, Stamp,
	Uncacheable, NotUploaded, Evicted, Source, New, Unknown,
}

// Ninja is the Tool of a ninja build.
const Ninja = "ninja"

// Explanation is why a build missed its cache.
type Explanation struct {
	FormatVersion int `json:"format_version"`
	// Tool is Ninja, or empty for Bazel. A ninja build's spawns and actions are its compiles.
	Tool   string `json:"tool,omitempty"`
	Spawns int    `json:"spawns"`
	Hits   int    `json:"hits"`
	Misses int    `json:"misses"`
	// UpToDate marks a build that ran nothing and asked no cache, which is no miss.
	UpToDate bool `json:"up_to_date"`
	// WastedMisses counts the misses that could have been hits: those with no honest or unknown cause.
	WastedMisses int `json:"wasted_misses"`
	// Seconds is the time of all misses. WastedSeconds is that of the wasted ones.
	Seconds       float64 `json:"seconds"`
	WastedSeconds float64 `json:"wasted_seconds"`
	// Build is the ID of the build's fingerprint.
	Build string `json:"build"`
	// Against names the earlier build, and is empty if there was none.
	Against string `json:"against,omitempty"`
	// Causes has the costliest first. A miss with several causes counts under each.
	Causes   []Cause  `json:"causes"`
	Warnings []string `json:"warnings,omitempty"`
	// Findings are those of `cache doctor` on the command that ran. They are shown when there is waste.
	Findings []doctor.Finding `json:"findings,omitempty"`
}

// Cause is one root of misses, with every action that missed because of it.
type Cause struct {
	Kind    Kind    `json:"kind"`
	Subject string  `json:"subject"`
	Actions int     `json:"actions"`
	Seconds float64 `json:"seconds"`
	Fix     string  `json:"fix"`
	Waste   bool    `json:"waste"`
	Detail  string  `json:"detail"`
	// Old and New are the values that differ, with secrets hidden.
	Old string `json:"old,omitempty"`
	New string `json:"new,omitempty"`
	// Subjects lists the costliest of the subjects, where many were joined in one cause.
	Subjects []string `json:"subjects,omitempty"`
	// Targets has the labels of the first few actions.
	Targets []string `json:"targets,omitempty"`
}

// HitRate is the share of spawns that hit, from 0 to 1. An up-to-date build has 1.
func (e Explanation) HitRate() float64 {
	if e.UpToDate {
		return 1
	}
	return float64(e.Hits) / float64(max(e.Spawns, 1))
}

// WasteRate is the share of spawns that missed and could have hit, from 0 to 1.
func (e Explanation) WasteRate() float64 { return float64(e.WastedMisses) / float64(max(e.Spawns, 1)) }

// Use returns the part of the explanation that goes in a run's reports.
func (e Explanation) Use() *result.CacheUse {
	use := &result.CacheUse{Hits: e.Hits, Misses: e.Misses}
	for _, c := range e.Causes {
		use.Causes = append(use.Causes, result.CacheCause{
			Kind: string(c.Kind), Subject: c.Subject, Actions: c.Actions, Seconds: c.Seconds, Fix: c.Fix,
		})
	}
	return use
}
