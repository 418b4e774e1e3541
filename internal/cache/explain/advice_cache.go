package explain

import "strings"

const (
	oneUploader = "Let one trusted job that runs the same command pass --remote_upload_local_results."
	keepCache   = "Name a remote cache with --cache URL, or keep ~/.cache/gpushard between jobs."
	// cacheDies is what a CI job with no cache of its own must be told.
	cacheDies = "this CI job has only gpushard's default disk cache, which was empty and dies with the job's container"
)

// cacheAdvice is for the misses that no change in an action explains.
func (t *tracer) cacheAdvice(f finding) (detail, fix string) {
	switch f.reason {
	case noCache:
		return "Bazel had no cache to ask. A flag under `test` in an rc file does not apply to `bazel build`.",
			"Put --remote_cache=URL or --disk_cache=DIR under `build` in .bazelrc. `gpushard cache doctor` finds the line."
	case readsOff:
		return "The build was told not to use cached results.", "Remove --noremote_accept_cached, or pass --remote_accept_cached."
	case cacheFailed:
		return t.errorDetail(f.subject), t.errorFix(f.subject)
	case uploadRejected:
		return "The earlier build ran the same actions, and the cache did not take its results.", t.errorFix(f.subject)
	case errorCleared:
		return "The cache did not take the earlier build's results. It took this build's with no error.", hitsNextTime
	case uploadsDropped:
		return "This build uploaded these actions with no error, yet the cache does not have them.",
			"Check that these credentials may write, and that the cache has room. " + probeCache
	case uploadsOff:
		return "The earlier build ran the same actions with uploads off.", oneUploader
	case uploadsResumed:
		return "The earlier build ran the same actions with uploads off. This one had them on.", hitsNextTime
	case earlierHadNoCache:
		return "The earlier build ran the same actions with no cache to put them in.",
			"Give that job the same --remote_cache=URL, under `build` in .bazelrc."
	case wasUncacheable:
		return "The earlier build ran the same actions, but they could not be cached then.", hitsNextTime
	case otherCache:
		return "The earlier build ran the same actions with another cache.", "Give both builds the same --remote_cache=URL."
	case cacheAdopted:
		return "The earlier build ran the same actions without this cache, which this build has now filled.",
			hitsNextTime + " Give every job this cache."
	case neverArrived:
		return "Both builds ran the same actions, and the cache has the results of neither.", oneUploader + " " + probeCache
	case evicted:
		return "The same actions were in the cache, or were uploaded with no error, and had gone.", t.roomFix() + "."
	case blobsLost:
		if fix = t.roomFix(); !t.now.retriesAfterEviction() {
			fix += ", and pass --" + retriesFlag + "=5"
		}
		return "The cache evicted these actions' outputs and kept their entries, which Bazel reports as a missing digest or exit code 39.", fix + "."
	case newAction:
		return "No earlier build on record ran these actions.", nothingToFix
	}
	return t.firstBuildAdvice()
}

func (t *tracer) roomFix() string {
	if t.now.DefaultCache {
		return "Give the default cache more room with " + diskCacheSizeVariable + ", and let nothing else delete from it"
	}
	return "Give the cache more room or a longer retention"
}

func (t *tracer) firstBuildAdvice() (detail, fix string) {
	detail = "No earlier build is on record: this is a first build, or the cache has lost its record of the last one."
	switch {
	case t.now.DefaultCache && t.now.InCI:
		return detail + " In CI the default disk cache dies with the container, so every job starts like this.", keepCache
	case t.now.NoUploads:
		return detail + " With uploads off, this build leaves neither results nor a record.", oneUploader
	}
	return detail, "Nothing to fix on a first build. If every build says this, the cache is not kept between runs. --against OLD names an earlier one."
}

func isAuthentication(kind string) bool { return kind == errorUnauthorized || kind == errorCredentials }

func (t *tracer) errorDetail(kind string) string {
	outcome := "Bazel warned, and went on."
	if t.now.Stopped {
		outcome = "That ended the build."
	}
	switch {
	case isAuthentication(kind):
		return "Authentication with the cache failed. " + outcome
	case kind == errorForbidden && t.now.Remote != "":
		return "Authentication or authorization failed: the cache denied this build's credentials access. " + outcome
	}
	return "The cache could not be used. " + outcome
}

func (t *tracer) errorFix(kind string) string {
	fix := "Check the address in --remote_cache, and that the server is up."
	switch given := t.now.credentialFlags(); {
	case t.now.Remote == "" && t.now.Disk != "":
		return "Check that the disk cache's folder may be written, and that its disk has room."
	case (isAuthentication(kind) || kind == errorForbidden) && len(given) > 0:
		fix = "Check the credentials from " + strings.Join(given, " and ") + ": they are wrong, have expired, or lack the right to read or write."
	case isAuthentication(kind) || kind == errorForbidden:
		fix = "Give the job valid credentials that may read and write: in ~/.netrc, or by --remote_header, --credential_helper or --tls_client_certificate."
	case kind == errorTooLarge:
		fix = "Raise the server's limit on uploads (client_max_body_size in nginx)."
	case kind == errorTimeout:
		fix = "Check that the server answers. If it is only slow, raise --remote_timeout or use a nearer cache."
	case kind == errorTLS:
		fix = "Check --tls_certificate and the server's name."
	}
	return fix + " " + probeCache
}
