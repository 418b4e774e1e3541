// Package fingerprint keeps what decides the cache keys of a Bazel build's actions, compactly and
// with no secret, so that it can be published, kept in the cache and compared with a later build.
package fingerprint

import (
	"fmt"
	"time"

	"gpushard/internal/format/execlog"
)

// The limits on one build, far above the few hundred thousand actions of the largest real ones.
const (
	MaxActions = 5_000_000
	MaxBytes   = 2 << 30 // of distinct paths, words and lists
)

var errTooLarge = fmt.Errorf("%w: the limits for a build are %d actions and %d GiB of distinct paths and arguments",
	execlog.ErrTooLarge, MaxActions, MaxBytes>>30)

// Ref names a text, a file or a list within one Build. Equal content has one Ref, a list's members
// have lower ones than it, and zero is both the empty text and the empty list.
type Ref = execlog.Ref

// Build is the fingerprint of one build.
type Build struct {
	Facts
	Actions []Action
	table
	// secrets are never stored.
	secrets secrets
}

// Facts are what is known of a build as a whole.
type Facts struct {
	// ID comes from the actions' keys and times, so that a build is never compared with itself.
	ID string `json:"id"`
	// Nested marks a compact log, which names runfiles by their origin; the others name their links.
	Nested bool `json:"nested,omitempty"`
	// LogsMissKeys is set from Bazel 7 on, when a miss with no key means that there was no cache.
	LogsMissKeys bool   `json:"logs_miss_keys,omitempty"`
	HashFunction string `json:"hash_function,omitempty"`
	// Damage says why the log could not be read to its end.
	Damage string `json:"damage,omitempty"`
	// Setup is nil without build events.
	Setup *Setup `json:"setup,omitempty"`
	// Host has what no key holds and yet shapes outputs: the operating system, image and compilers.
	Host Fields `json:"host,omitempty"`
	// OtherHost is the Host of the last build that differed in it. See FromOtherHost.
	OtherHost Fields `json:"other_host,omitempty"`
	// OptionSums has, by Age, the checksums of the options that each action ran with.
	OptionSums []OptionSum `json:"option_sums,omitempty"`
	// FromCaller names the variables that some action has with the very value that Bazel's caller had.
	FromCaller []string `json:"from_caller,omitempty"`
	// Contents has what a few small inputs held, by the hash of their content. Logs have only the hash.
	Contents map[uint64]Fields `json:"contents,omitempty"`
}

// OptionSum covers the options that shape any command, and those with the ones that shape tests. Zero is unknown.
type OptionSum [2]uint32

// Fields are named values, with secrets hidden.
type Fields map[string]string

// Setup is how a build used its caches, according to its options and events.
type Setup struct {
	Command string `json:"command"`
	// Remote and Disk are the caches' addresses, and are empty for none.
	Remote string `json:"remote,omitempty"`
	Disk   string `json:"disk,omitempty"`
	// NoReads and NoUploads are set by the flags that turn those off.
	NoReads   bool `json:"no_reads,omitempty"`
	NoUploads bool `json:"no_uploads,omitempty"`
	// Error is the kind of Bazel's commonest complaint about the cache, never its text.
	Error string `json:"error,omitempty"`
	// LostBlobs means that the cache had an action's entry but not its outputs.
	LostBlobs bool `json:"lost_blobs,omitempty"`
	// Spawns is Bazel's own count, which tells an up-to-date build from a log that was lost.
	Spawns int `json:"spawns,omitempty"`
	// Lost has the content of those outputs that Bazel named.
	Lost []uint64 `json:"-"`
	// Stopped means that Error or LostBlobs ended the build.
	Stopped bool `json:"stopped,omitempty"`
	// Executor is set when actions may run on remote workers.
	Executor bool `json:"executor,omitempty"`
	// DefaultCache is set when Disk is gpushard's own choice, and InCI when a CI service ran the build.
	DefaultCache bool `json:"default_cache,omitempty"`
	InCI         bool `json:"in_ci,omitempty"`
	// Release is Bazel's version. It is empty when Options are not known, as in format 1.
	Release string `json:"release,omitempty"`
	// Options has those that shape keys or that advice mentions, as MaskOption spells them.
	Options []string `json:"options,omitempty"`
	// RuleNames has the rule of each top-level target, by label.
	RuleNames map[string]string `json:"-"`
}

// Action is one spawn.
type Action struct {
	// Label, Mnemonic and Output are texts that together find the same action in another build.
	Label, Mnemonic, Output Ref
	// Args, Env and Platform are lists of masked texts, the last two as NAME=VALUE.
	Args, Env, Platform Ref
	// Inputs and Outputs are lists of files.
	Inputs, Outputs Ref
	// Rules is the state of the workspace's BUILD and .bzl files, or 0 if that is not known. See RuleFiles.
	Rules Ref
	// Key is the action's name in the cache, if it has the flag Keyed.
	Key     [32]byte
	KeySize uint32
	Millis  uint32
	Timeout uint32 // in seconds
	// BuildFile is a checksum of the BUILD file that defines the action, or 0 if that is not known.
	BuildFile uint32
	Flags     Flags
	// Age is 0 for an action of this build, and otherwise counts the builds since it was logged.
	Age uint8
}

// Flags are the yes-or-no facts of an action.
type Flags uint16

// The flags.
const (
	Hit Flags = 1 << iota
	Failed
	Uncacheable
	NotRemotelyCacheable
	Keyed
	// WritesTestXML marks the second spawn of a test, whose arguments hold the test's run time.
	WritesTestXML
	// RanRemotely marks an action whose result the remote executor stores, uploads or no.
	RanRemotely
	// The rest come from build events. They are kept for each action because it outlives its build.
	SetupKnown
	HadNoCache
	UploadsOff
	CacheErred
	// FromOtherHost marks an action whose result in the cache was made on a host unlike this build's.
	FromOtherHost
	// FromOtherRelease marks an inherited action that last ran before a change of Bazel's release.
	FromOtherRelease
)

// Is reports whether the action has any of the flags.
func (a *Action) Is(flags Flags) bool { return a.Flags&flags != 0 }

// Time is how long the action took.
func (a *Action) Time() time.Duration { return time.Duration(a.Millis) * time.Millisecond }

func (a *Action) refs() [actionRefs]*Ref {
	return [...]*Ref{&a.Label, &a.Mnemonic, &a.Output, &a.Args, &a.Env, &a.Platform, &a.Inputs, &a.Outputs, &a.Rules}
}

// Own returns the actions that this build logged, without those it inherited.
func (b *Build) Own() []Action {
	n := len(b.Actions)
	for n > 0 && b.Actions[n-1].Age > 0 {
		n--
	}
	return b.Actions[:n]
}

// SetSetup records how the build used its caches.
func (b *Build) SetSetup(setup Setup) {
	b.Setup = &setup
	b.concealFacts(&b.Facts)
	flags := SetupKnown
	if setup.Remote == "" && setup.Disk == "" {
		flags |= HadNoCache
	}
	if setup.NoUploads {
		flags |= UploadsOff
	}
	if setup.Error != "" {
		flags |= CacheErred
	}
	own := b.Own()
	for i := range own {
		own[i].Flags |= flags
	}
}

// Absorb moves another build's content into this one, so that the two can be compared by Ref.
// It returns the other's actions and leaves it with only its Facts. What either knows to be a secret
// is hidden in both.
func (b *Build) Absorb(other *Build) ([]Action, error) {
	other.index = nil
	actions := other.Actions
	moved := other.export(actions, b.intern)
	for i := range actions {
		actions[i].relocate(moved)
	}
	for value := range other.secrets.values {
		b.secrets.add(value)
	}
	*other = Build{Facts: other.Facts}
	b.conceal(b.Actions, actions)
	b.concealFacts(&b.Facts)
	b.concealFacts(&other.Facts)
	if b.full {
		return nil, errTooLarge
	}
	return actions, nil
}

func (a *Action) relocate(moved []Ref) {
	for _, ref := range a.refs() {
		*ref = moved[*ref]
	}
}
