package explain

import (
	"cmp"
	"slices"
	"strings"

	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/bazelrc"
)

const (
	nothingToFix = "Nothing to fix."
	probeCache   = "`gpushard cache probe URL` tests the server."
	freshLog     = "Compare with a build from a fresh output base."
	oneUploader  = "Let one trusted job that runs the same command pass --remote_upload_local_results."
	sameOptions  = "Give both builds the same options: keep them in .bazelrc under `build`, and none that varies by run."
)

// advice says what happened and how to stop it.
func (f finding) advice() (detail, fix string) {
	switch f.reason {
	case noCache:
		return "Bazel had no cache to ask. A flag under `test` in an rc file does not apply to `bazel build`.",
			"Put --remote_cache=URL or --disk_cache=DIR under `build` in .bazelrc. `gpushard cache doctor` finds the line."
	case readsOff:
		return "The build was told not to use cached results.", "Pass --remote_accept_cached."
	case cacheFailed:
		return "Bazel could not use the cache, warned, and went on.", cacheErrorFix(f.subject)
	case uploadRejected:
		return "The earlier build ran the same actions, and the cache did not take its results.", cacheErrorFix(f.subject)
	case uploadsDropped:
		return "This build uploaded these actions with no error, yet the cache does not have them.",
			"Check that these credentials may write, and that the cache has room. " + probeCache
	case buildVariableChanged:
		return f.variableAdvice("--action_env")
	case testVariableChanged:
		return f.variableAdvice("--test_env")
	case propertyChanged:
		return "Platform properties are in the key of every action that has them.",
			"Give every job the same value, such as one pinned image: " + f.pin("--remote_default_exec_properties") +
				", or the platform's exec_properties."
	case gpuKeyChanged:
		return "The GPUs' class, the driver, or the tests' needs and workarounds differ. Tests are keyed on these on purpose.",
			"Nothing to fix if that is so. Otherwise give the hosts one driver and ROCm version, and the same gpushard.toml."
	case pathMoved:
		return "A command line holds an absolute path that differs between the builds.",
			"Use a path relative to the execution root, such as $(execpath ...), or give every job the same folder " +
				"(for the output base, the startup flag --output_base=DIR)."
	case flagChanged, paramFileChanged, timeoutChanged:
		return "The command's options differ.", sameOptions + " Look at --copt, --define, --test_arg and --run_under."
	case commandChanged:
		return "The command differs.", "Nothing to fix if its rule was edited. Otherwise look for a --define or setting that varies by run."
	case ruleEdited:
		return "The command differs, and the BUILD file that defines it was edited.", "Nothing to fix if the edit made this change. " + sameOptions
	case argsReordered:
		return "The same arguments come in another order.", "Pass options in one order, and sort any list that a script or rule generates."
	case otherConfiguration:
		return "The same targets were built in another configuration.",
			"Give both builds the same --compilation_mode, --cpu, --platforms and --config."
	case toolChanged:
		return "A file from outside the workspace " + f.about + ".",
			"Nothing to fix after an upgrade. Otherwise pin Bazel and the toolchain, and if a repository rule writes the file " +
				"from the host's state, fix what it reads with --repo_env=NAME=VALUE."
	case unstableOutput:
		return "From the same inputs and command it made a different " + f.about + ", so what reads that misses.",
			"Keep times, random numbers, host names and absolute paths out of that output. A cache hit on its producer only hides the fault."
	case stamped:
		return "Actions read " + f.about + ", which differs for each build.",
			"Pass --nostamp in CI tests, and keep targets with stamp = 1 out of the tests' dependencies."
	case taggedUncacheable:
		return "It may not be cached: it is tagged local, no-cache or external (or exclusive, on Bazel 6), or test caching is off.",
			"Use a narrower tag, such as no-sandbox, no-remote-exec or exclusive-if-local, and pass --cache_test_results=auto."
	case taggedNoRemote:
		return "It is tagged no-remote or no-remote-cache.", "Tag it no-remote-exec, which runs it locally and still caches it."
	case failedBefore:
		return "It failed in the earlier build, and failures are not cached.", "Make it pass."
	case testXMLRewritten:
		return "The test hit, but wrote no XML, so Bazel ran a command to write it.",
			"Have the test write $XML_OUTPUT_FILE, as `gpushard bazel` does for it."
	}
	return f.adviceWithoutChange()
}

func (f finding) adviceWithoutChange() (detail, fix string) {
	switch f.reason {
	case uploadsOff:
		return "The earlier build ran the same actions with uploads off.", oneUploader
	case earlierHadNoCache:
		return "The earlier build ran the same actions with no cache to put them in.",
			"Give that job the same --remote_cache=URL, under `build` in .bazelrc."
	case wasUncacheable:
		return "The earlier build ran the same actions, but they could not be cached then.", nothingToFix
	case otherCache:
		return "The earlier build ran the same actions with another cache.", "Give both builds the same --remote_cache=URL."
	case neverArrived:
		return "Both builds ran the same actions, and the cache has the results of neither.", oneUploader + " " + probeCache
	case evicted:
		return "The same actions were in the cache, or were uploaded with no error, and had gone.",
			"Give the cache more room or a longer retention."
	case blobsLost:
		return "The cache has these actions' entries but not their outputs.",
			"Give the cache more room or a longer retention, and pass --experimental_remote_cache_eviction_retries=5."
	case sourceChanged:
		return "The file " + f.about + ".", nothingToFix
	case dependenciesChanged:
		return "Its list of inputs changed, for example by " + f.about + ".", nothingToFix
	case newAction:
		return "The earlier build did not log these actions.", nothingToFix
	case firstBuild:
		return "There is no earlier build to compare with.", "Nothing to fix on a first build. --against OLD names an earlier one."
	case undecided:
		return "Nothing in these actions differs. They were not uploaded, were rejected or were evicted; logs alone do not say which." + f.about,
			"Pass --events FILE and --against-events FILE, or --cache URL, or run the builds with `gpushard bazel`."
	case presentNow:
		return "Nothing in these actions differs, and the cache has them now, but not provably when the build asked.",
			"Build again from a fresh output base. If that misses too: " + probeCache
	case keyChanged:
		return "The keys differ in something that the log does not show.",
			"Compare the builds' Bazel versions, --digest_function, no-remote-exec tags and lists of outputs."
	case generatedChanged:
		return "This generated file changed, and no logged action made it: Bazel wrote it from a rule, or it was up to date.",
			"Nothing to fix if its rule was edited. " + freshLog
	case earlierLogCut:
		return "These actions are not in the part of the earlier log that could be read.", "Compare with a whole log."
	case earlierLogEmpty:
		return "The earlier build logged nothing to compare with.", freshLog
	}
	return "The lists of inputs differ, and are too many to compare one by one.", "Compare logs of fewer targets."
}

func (f finding) variableAdvice(flag string) (detail, fix string) {
	detail = "This variable is in the actions' keys, and its value differs."
	if slices.Equal(slices.Sorted(strings.FieldsSeq(f.old)), slices.Sorted(strings.FieldsSeq(f.new))) {
		detail = "This variable is in the actions' keys, and has the same words in another order."
	}
	switch {
	case f.subject == "PATH" || f.subject == "LD_LIBRARY_PATH":
		return detail, "Pass --incompatible_strict_action_env, and remove any " + flag + "=" + f.subject + " that has no fixed value."
	case strings.HasSuffix(f.subject, "_VISIBLE_DEVICES"):
		return detail, "Remove " + flag + "=" + f.subject + " and let `gpushard bazel` choose the device, which keeps it out of the key."
	case f.subject == "TEST_TIMEOUT":
		return detail, "Give every job the same timeout: --test_timeout=" + f.old + "."
	case f.subject == "TEST_TMPDIR":
		return detail, "Remove --test_tmpdir, or give every job the same one."
	case flag == "--action_env":
		return detail, "Pin it with " + f.pin(flag) + ", or remove it. If only tests read it, use --test_env."
	}
	return detail, "Pin it with " + f.pin(flag) + ", or remove it."
}

// pin spells the flag that keeps a name at the value that is already in the cache.
func (f finding) pin(flag string) string {
	value := f.old
	if value == unset || strings.Contains(value, fingerprint.HiddenPrefix) {
		value = "VALUE"
	}
	if word := f.subject + "=" + value; bazelrc.Quote(word) == word {
		return flag + "=" + word
	}
	return flag + "=" + f.subject + "=" + bazelrc.Quote(value)
}

func cacheErrorFix(kind string) string {
	var fix string
	switch kind {
	case errorUnauthorized, errorForbidden:
		fix = "Give the job credentials that may read and write: --remote_header, --credential_helper or --tls_client_certificate."
	case errorTooLarge:
		fix = "Raise the server's limit on uploads (client_max_body_size in nginx)."
	case errorTimeout:
		fix = "Raise --remote_timeout, or use a nearer cache."
	case errorTLS:
		fix = "Check --tls_certificate and the server's name."
	}
	return cmp.Or(fix, "Check the address in --remote_cache, and that the server is up.") + " " + probeCache
}
