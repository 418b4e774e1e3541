package explain

import (
	"cmp"
	"encoding/hex"
	"slices"

	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/cache/store"
)

// sampleSize is how many actions of each group the cache is asked about.
const sampleSize = 16

// causeOfEveryMiss returns what would have made any action miss, changed or not.
func (t *tracer) causeOfEveryMiss(anyHit bool) causeSet {
	setup := t.build.Setup
	switch {
	case setup == nil:
		keyed := func(a fingerprint.Action) bool { return a.Is(fingerprint.Keyed) }
		if t.build.LogsMissKeys && !anyHit && !slices.ContainsFunc(t.actions, keyed) {
			return t.causes.add(finding{reason: noCache, subject: "no cache configured"})
		}
	case setup.Remote == "" && setup.Disk == "":
		return t.causes.add(finding{reason: noCache, subject: "bazel " + setup.Command})
	case anyHit:
	case setup.NoReads:
		return t.causes.add(finding{reason: readsOff, subject: "--noremote_accept_cached"})
	case setup.Error != "":
		return t.causes.add(finding{reason: cacheFailed, subject: setup.Error})
	}
	return nil
}

func (t *tracer) usesOnlyRemoteCache() bool {
	return t.build.Setup != nil && t.build.Setup.Remote != "" && t.build.Setup.Disk == ""
}

// otherCache returns the earlier build's cache, if that is known to be none of this build's.
func (t *tracer) otherCache() string {
	now, old := t.build.Setup, t.old.Setup
	if now == nil || old == nil || old.Remote != "" && old.Remote == now.Remote || old.Disk != "" && old.Disk == now.Disk {
		return ""
	}
	return cmp.Or(old.Remote, old.Disk)
}

// judgeUnchanged explains misses whose key is the same as before, which leaves only the cache to blame.
func (t *tracer) judgeUnchanged(unchanged []int, missed []causeSet, ask AskCache) {
	// undecided has the actions not known to have reached the cache, then those known to.
	var undecided [2][]int
	for _, i := range unchanged {
		old := t.matches[i]
		switch missed[i] = t.judgeBySetup(&t.actions[i], old); {
		case missed[i] != nil:
		case old.Is(fingerprint.Hit | fingerprint.SetupKnown):
			undecided[1] = append(undecided[1], i)
		default:
			undecided[0] = append(undecided[0], i)
		}
	}
	for wasStored, group := range undecided {
		if len(group) > 0 {
			cause := t.causes.add(t.judgeByCache(wasStored == 1, t.sample(group, ask)))
			for _, i := range group {
				missed[i] = cause
			}
		}
	}
}

func (t *tracer) judgeBySetup(action, old *fingerprint.Action) causeSet {
	setup := cmp.Or(t.build.Setup, &fingerprint.Setup{})
	ran := !old.Is(fingerprint.Hit | fingerprint.RanRemotely) // and so had to be uploaded
	// filled says that this build stored its results, so whatever kept the earlier one from it is over.
	filled := t.build.Setup != nil && !setup.NoUploads
	either := func(over, lasting reason) reason {
		if filled {
			return over
		}
		return lasting
	}
	switch {
	case action.Is(fingerprint.NotRemotelyCacheable) && setup.Disk == "":
		return t.notRemotelyCacheable(action)
	case old.Is(fingerprint.Failed) && !action.Is(fingerprint.Failed):
		return t.causes.add(finding{reason: passesNow, subject: t.name(action)})
	case old.Is(fingerprint.Failed):
		return t.causes.add(finding{reason: failedBefore, subject: t.name(action)})
	case old.Is(fingerprint.Uncacheable):
		return t.causes.add(finding{reason: wasUncacheable, subject: "earlier build's tags"})
	case setup.Error != "":
		return t.causes.add(finding{reason: cacheFailed, subject: setup.Error})
	case setup.LostBlobs:
		return t.causes.add(finding{reason: blobsLost, subject: lostSubject})
	case old.Is(fingerprint.HadNoCache) || ran && t.old.LogsMissKeys && !old.Is(fingerprint.Keyed|fingerprint.CacheErred):
		return t.causes.add(finding{reason: either(cacheAdopted, earlierHadNoCache), subject: "earlier build had no cache"})
	case t.otherCache() != "":
		moved := finding{reason: otherCache, subject: "another cache", old: t.otherCache(), new: cmp.Or(setup.Remote, setup.Disk)}
		if t.before.Remote == "" && (setup.Remote != "" || t.before.DefaultCache) {
			moved.reason = either(cacheAdopted, otherCache)
		}
		return t.causes.add(moved)
	case ran && old.Is(fingerprint.UploadsOff):
		return t.causes.add(finding{reason: either(uploadsResumed, uploadsOff), subject: "--noremote_upload_local_results"})
	case ran && old.Is(fingerprint.CacheErred):
		oldError := cmp.Or(t.old.Setup, &fingerprint.Setup{}).Error
		return t.causes.add(finding{reason: either(errorCleared, uploadRejected), subject: cmp.Or(oldError, otherError)})
	}
	return nil
}

// sample returns what the cache holds for most of some actions spread over a group.
func (t *tracer) sample(group []int, ask AskCache) store.State {
	var digests []store.Digest
	for n := range min(len(group), sampleSize) {
		i := group[n*len(group)/min(len(group), sampleSize)]
		action, function := &t.actions[i], t.build.HashFunction
		if !action.Is(fingerprint.Keyed) {
			action, function = t.matches[i], t.old.HashFunction
		}
		if action.Is(fingerprint.Keyed) {
			digests = append(digests, store.Digest{
				Hash: hex.EncodeToString(action.Key[:]), Size: int64(action.KeySize), Function: function,
			})
		}
	}
	if ask == nil || len(digests) == 0 {
		return store.Unknown
	}
	counts := map[store.State]int{}
	for _, state := range ask(digests) {
		if counts[state]++; 2*counts[state] > len(digests) {
			return state
		}
	}
	return store.Unknown
}

// judgeByCache weighs what the cache holds now, after this build may have uploaded the actions again.
func (t *tracer) judgeByCache(wasStored bool, state store.State) finding {
	setup := t.build.Setup
	known, address := setup != nil, "the cache"
	if known {
		address = cmp.Or(setup.Remote, setup.Disk)
	}
	switch {
	case state == store.Incomplete:
		return finding{reason: blobsLost, subject: lostSubject}
	case state == store.Absent && known && !setup.NoUploads:
		return finding{reason: uploadsDropped, subject: "uploads are not kept"}
	case state == store.Present && known && setup.NoUploads:
		return finding{reason: presentNow, subject: "same key, present now"}
	case wasStored && (known || state != store.Unknown):
		return finding{reason: evicted, subject: address}
	case state == store.Absent:
		return finding{reason: neverArrived, subject: "absent from the cache"}
	case state == store.Present:
		return finding{reason: presentNow, subject: "same key, present now"}
	case known && setup.NoUploads:
		return finding{reason: undecided, subject: "same key", about: " This build had uploads off."}
	}
	return finding{reason: undecided, subject: "same key"}
}
