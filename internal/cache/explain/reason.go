package explain

// reason is finer than Kind: each has its own wording and fix.
type reason int

// The reasons, grouped by kind. The kind method relies on their order.
const (
	noCache reason = iota
	readsOff

	cacheFailed
	uploadRejected
	uploadsDropped
	errorCleared

	buildVariableChanged
	testVariableChanged
	variablePinned

	propertyChanged
	hostKeyed
	gpuKeyChanged
	otherHardware
	gpuSoftwareChanged
	poolSizeChanged
	testSettingsChanged

	pathMoved
	pathMadeRelative

	flagChanged
	commandChanged
	ruleEdited
	argsReordered
	paramFileChanged
	otherConfiguration
	timeoutChanged

	toolChanged
	toolUpgraded
	bazelChanged

	unstableOutput

	stamped
	stampDropped

	taggedUncacheable
	taggedNoRemote
	failedBefore
	passesNow
	testXMLRewritten

	uploadsOff
	uploadsResumed
	earlierHadNoCache
	wasUncacheable
	otherCache
	cacheAdopted
	neverArrived

	evicted
	blobsLost

	sourceChanged
	dependenciesChanged

	newAction
	firstBuild

	undecided
	presentNow
	keyChanged
	generatedChanged
	perhapsEdited
	earlierLogCut
	earlierLogEmpty
	tooManyInputs

	reasonCount
)

// firstReasons has the first reason of each kind in kindOrder.
var firstReasons = []reason{
	noCache, cacheFailed, buildVariableChanged, propertyChanged, pathMoved, flagChanged, toolChanged, unstableOutput, stamped,
	taggedUncacheable, uploadsOff, evicted, sourceChanged, newAction, undecided,
}

func (r reason) kind() Kind {
	i := len(firstReasons) - 1
	for firstReasons[i] > r {
		i--
	}
	return kindOrder[i]
}

// isWaste tells misses that could have been hits from honest work, from the one round of misses
// that follows a fix, and from those not understood.
func (r reason) isWaste() bool {
	switch r {
	case ruleEdited, toolUpgraded, bazelChanged, otherHardware, gpuSoftwareChanged, hostKeyed,
		errorCleared, variablePinned, pathMadeRelative, stampDropped, passesNow, uploadsResumed, wasUncacheable, cacheAdopted:
		return false
	}
	return r.kind() != Source && r.kind() != New && r.kind() != Unknown
}

// joins reports whether many subjects make one cause. Each variable and property needs its own fix.
func (r reason) joins() bool { return r.kind() != Env && r.kind() != Platform }
