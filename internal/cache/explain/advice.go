package explain

import (
	"cmp"
	"strings"

	"gpushard/internal/cache/fingerprint"
)

const (
	nothingToFix = "Nothing to fix."
	hitsNextTime = "Nothing to fix: the next build like this one will hit."
	probeCache   = "`gpushard cache probe URL` tests the server."
	freshLog     = "Compare with a build from a fresh output base."
	sameOptions  = "Give both builds the same options: keep them in .bazelrc under `build`, and none that varies by run."
	keyedOnGPU   = "Tests are keyed on the GPUs' class and on their settings, on purpose."
)

// advice says what happened and how to stop it. It never asks for a flag that is known to be in force.
func (t *tracer) advice(f finding) (detail, fix string) {
	switch f.reason.kind() {
	case Env, Platform, Stamp, Uncacheable:
		return t.keyAdvice(f)
	case AbsolutePath, Args, Toolchain, Nondeterministic, Source:
		return t.commandAdvice(f)
	case Unknown:
		return f.unknownAdvice()
	}
	return t.cacheAdvice(f)
}

func (t *tracer) keyAdvice(f finding) (detail, fix string) {
	switch f.reason {
	case buildVariableChanged, testVariableChanged:
		return t.variableAdvice(f)
	case variablePinned:
		return "This build has pinned the variable or dropped it from the key, which changes the keys once.",
			hitsNextTime + " Give every job the same options."
	case propertyChanged:
		return "Platform properties are in the key of every action that has them.",
			"Give every job the same value, such as one pinned image: " + f.pin("--remote_default_exec_properties") +
				", or the platform's exec_properties."
	case hostKeyed:
		return "This property keeps the results of different hosts apart.", hitsNextTime
	case gpuKeyChanged:
		return keyedOnGPU + " One of them differs; the earlier build has no record of which.",
			"Nothing to fix if that is so. Otherwise give the hosts one driver and ROCm version, and the same gpushard.toml."
	case otherHardware:
		return keyedOnGPU + " These differ: " + f.about + ".", "Nothing to fix: a pass on one kind of GPU says nothing of another."
	case gpuSoftwareChanged:
		return keyedOnGPU + " These differ: " + f.about + ".", "Nothing to fix after an upgrade. Otherwise give the hosts the same " + f.about + "."
	case poolSizeChanged:
		return keyedOnGPU + " These differ: " + f.about + ".", "Give every job the same number of GPUs."
	case testSettingsChanged:
		return keyedOnGPU + " These differ: " + f.about + ".",
			"Give every job the same " + f.about + ": keep it in gpushard.toml, not in one job's flags or GPUSHARD_ variables."
	case stamped:
		return t.stampAdvice(f)
	case stampDropped:
		return "These actions no longer read Bazel's status files, which changes their keys once.", hitsNextTime
	case taggedUncacheable:
		return t.uncacheableAdvice(f)
	case taggedNoRemote:
		return "It is tagged no-remote or no-remote-cache.", "Tag it no-remote-exec, which runs it locally and still caches it."
	case failedBefore:
		return "It failed in both builds, and failures are not cached.", "Make it pass."
	case passesNow:
		return "It failed in the earlier build, and failures are not cached. It passes now.", hitsNextTime
	}
	return "The test hit, but wrote no XML, so Bazel ran a command to write it.",
		"Have the test write $XML_OUTPUT_FILE, as `gpushard bazel` does for it."
}

func (t *tracer) stampAdvice(f finding) (detail, fix string) {
	detail = "Actions read " + f.about + ", which differs for each build."
	if keys := t.inputs.status.names; len(keys) > 0 {
		detail = "Actions read Bazel's status files, in which these keys changed: " + someNames(keys) + "."
	}
	const narrow = "keep targets that set stamp = 1, or whose rule reads ctx.info_file or ctx.version_file, out of the tests' dependencies."
	if t.now.known && !t.now.options.Bool("stamp", false) {
		return detail + " Stamping is off, so the targets ask for them themselves.", "Give those keys fixed values in CI tests, or " + narrow
	}
	return detail, "Pass --nostamp in CI tests, and " + narrow
}

func (t *tracer) uncacheableAdvice(f finding) (detail, fix string) {
	const tags, narrower = "it is tagged local, no-cache or external (or exclusive, on Bazel 6)",
		"Use a narrower tag, such as no-sandbox, no-remote-exec or exclusive-if-local"
	caching, given := t.now.options.Last("cache_test_results")
	isTest := f.action != nil && t.isTest(f.action)
	switch {
	case isTest && given && among(strings.ToLower(caching.Value), "0 no false"):
		return "Test caching is off.", "Remove --nocache_test_results, or pass --cache_test_results=auto."
	case isTest && t.now.options.Has("runs_per_test") && t.now.options.Value("runs_per_test") != "1":
		return "It may not be cached: --runs_per_test repeats it, or " + tags + ".", "Remove --runs_per_test. " + narrower + "."
	case isTest && !t.now.known:
		return "It may not be cached: " + tags + ", or test caching is off.", narrower + ", and remove any --nocache_test_results."
	}
	return "It may not be cached: " + tags + ".", narrower + "."
}

func (t *tracer) commandAdvice(f finding) (detail, fix string) {
	var options []string
	if !f.sameOptions {
		options = t.differingOptions(cmp.Or(f.action, &fingerprint.Action{}))
	}
	if f == otherWrapper() {
		options = []string{f.subject}
	}
	sameFlags := "Give both builds the same options. These differ: " + someNames(options) + "."
	switch f.reason {
	case pathMoved:
		return "A command line holds an absolute path that differs between the builds.",
			"Use a path relative to the execution root, such as $(execpath ...), or give every job the same folder " +
				"(for the output base, the startup flag --output_base=DIR)."
	case pathMadeRelative:
		return "A command line no longer holds an absolute path, which changes its key once.", hitsNextTime
	case flagChanged, paramFileChanged, timeoutChanged, commandChanged:
		return t.argumentsAdvice(f, options, sameFlags)
	case ruleEdited:
		return "The command differs, and the BUILD file that defines it was edited.", "Nothing to fix if the edit made this change. " + sameOptions
	case argsReordered:
		return "The same arguments come in another order.", "Pass options in one order, and sort any list that a script or rule generates."
	case otherConfiguration:
		if len(options) == 0 {
			sameFlags = "Give both builds the same --compilation_mode, --cpu, --platforms and --config."
		}
		return "The same targets were built in another configuration.", sameFlags
	case toolChanged:
		return "A file from outside the workspace " + f.about + ".",
			"Nothing to fix after an upgrade. Otherwise pin Bazel and the toolchain, and if a repository rule writes the file " +
				"from the host's state, fix what it reads with --repo_env=NAME=VALUE."
	case toolUpgraded:
		return "A file from outside the workspace differs, and " + f.about + ".", hitsNextTime
	case bazelChanged:
		return "Each release of Bazel gives actions its own variables, tools and folders.",
			"Nothing to fix after an upgrade. Otherwise give every job one release, with a .bazelversion file."
	case unstableOutput:
		return "From the same inputs and command it made a different " + f.about + ", so what reads that misses.",
			"Keep times, random numbers, host names and absolute paths out of that output. A cache hit on its producer only hides the fault."
	case dependenciesChanged:
		return "Its list of inputs changed, for example by " + f.about + ".", nothingToFix
	}
	return "The file " + f.about + ".", nothingToFix
}

func (t *tracer) argumentsAdvice(f finding, options []string, sameFlags string) (detail, fix string) {
	switch {
	case len(options) > 0:
		return "The command differs, and so do the builds' options.", sameFlags
	case t.now.known && t.before.known && f.action != nil && f.action.Rules != 0:
		return "The command differs, though no file that defines it was edited, and the options that usually shape it are the same.",
			"See where " + t.ruleOf(f.action) + " takes this from. If a repository rule reads it from the host, pin that with --repo_env=NAME=VALUE."
	case f.reason == commandChanged:
		return "The command differs.", "Nothing to fix if its rule was edited. Otherwise look for a --define or setting that varies by run."
	}
	return "The command's options differ.", sameOptions + " Look at --copt, --define, --test_arg and --run_under."
}

func (f finding) unknownAdvice() (detail, fix string) {
	switch f.reason {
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
	case perhapsEdited:
		return "The command differs under the same options. Its own package was not edited, but others were, such as " + f.about + ".",
			"Nothing to fix if a dependency passes this on. Otherwise look for a repository rule that reads it from the host."
	case earlierLogCut:
		return "These actions are not in the part of the earlier log that could be read.", "Compare with a whole log."
	case earlierLogEmpty:
		return "The earlier build logged nothing to compare with.", freshLog
	}
	return "The lists of inputs differ, and are too many to compare one by one.", "Compare logs of fewer targets."
}
