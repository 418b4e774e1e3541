package explain

import (
	"slices"
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/bep"
)

// The kinds of complaint about a cache. Bazel's own text is not kept: it can quote a URL or a reply.
const (
	errorUnauthorized = "401 unauthorized"
	errorCredentials  = "authentication failure"
	errorForbidden    = "403 forbidden"
	errorTooLarge     = "413 too large"
	errorRefused      = "connection refused"
	errorUnreachable  = "unreachable"
	errorTimeout      = "timeout"
	errorTLS          = "TLS failure"
	errorServer       = "server error"
	otherError        = "cache error"
	lostBlobs         = "lost blobs"
)

// optionsOf returns the options in a build's events, which may be nil.
func optionsOf(events *bep.Build) bazelrc.Options {
	if events == nil {
		return nil
	}
	words := make([]string, len(events.Options))
	for i, option := range events.Options {
		words[i] = "--" + option.Name + "=" + option.Value
	}
	return bazelrc.ParseFlags(words)
}

// noteEvents adds to a build what its events say. change may correct the setup.
func noteEvents(build *fingerprint.Build, events *bep.Build, change func(*fingerprint.Setup)) {
	var entries []string
	for _, option := range events.Options {
		entries = append(entries, option.Name+"="+option.Value)
	}
	for key, value := range events.Status {
		entries = append(entries, key+"="+value)
	}
	build.HideSecretsOf(entries)
	setup := setupOf(events)
	change(&setup)
	build.SetSetup(setup)
	noteStatus(build, events.Status)
}

// setupOf tells from a build's events how it used its caches.
func setupOf(events *bep.Build) fingerprint.Setup {
	options := optionsOf(events)
	setup := fingerprint.Setup{
		Command: events.Command, Disk: options.Value("disk_cache"), Executor: options.Value("remote_executor") != "",
		Release: events.Version, Options: keptOptions(options), RuleNames: map[string]string{},
	}
	for _, target := range events.Targets {
		setup.RuleNames[target.Label] = target.Rule
	}
	for _, flag := range []string{"remote_executor", "remote_cache"} {
		if address := options.Value(flag); address != "" {
			setup.Remote = serverOf(address)
		}
	}
	// Neither flag applies to a disk cache.
	setup.NoReads = setup.Remote != "" && !options.Bool("remote_accept_cached", true)
	setup.NoUploads = setup.Remote != "" && !options.Bool("remote_upload_local_results", true)
	for _, count := range events.Runners {
		setup.Spawns += count
	}
	noteComplaints(&setup, events)
	return setup
}

// Bazel's exit codes for a cache that failed it.
const (
	exitRemoteError = 34
	exitEvicted     = 39
)

// noteComplaints finds the main fault of the cache. A refusal of credentials comes before the commonest,
// since the broken connections that follow one are often more.
func noteComplaints(setup *fingerprint.Setup, events *bep.Build) {
	complaints := events.CacheErrors
	if kind := classifyComplaint(events.Failure); kind == lostBlobs || events.ExitCode == exitRemoteError && kind != otherError ||
		isAuthentication(kind) && strings.Contains(strings.ToLower(events.Failure), "remote") {
		complaints = append(slices.Clip(complaints), bep.CacheError{Message: "ERROR: " + events.Failure, Count: 1})
	}
	counts := map[string]int{}
	for _, complaint := range complaints {
		kind := classifyComplaint(complaint.Message)
		setup.Stopped = setup.Stopped || events.ExitCode != 0 && strings.HasPrefix(complaint.Message, "ERROR")
		if kind == lostBlobs {
			setup.LostBlobs, setup.Lost = true, append(setup.Lost, lostContents(complaint.Message)...)
		} else if counts[kind] += complaint.Count; kind != otherError && counts[kind] > counts[setup.Error] || setup.Error == "" || setup.Error == otherError {
			setup.Error = kind
		}
	}
	for _, kind := range []string{errorForbidden, errorCredentials, errorUnauthorized} {
		if counts[kind] > 0 {
			setup.Error = kind
		}
	}
	if events.ExitCode == exitEvicted {
		setup.LostBlobs, setup.Stopped = true, true
	}
	if setup.LostBlobs && setup.Error == otherError {
		setup.Error = "" // the lines that come with a loss, such as "2 errors during bulk transfer"
	}
	setup.Stopped = setup.Stopped && (setup.LostBlobs || setup.Error != "")
}

// serverOf keeps a cache's scheme and host. Its path, which some services use as the key, becomes a hash.
func serverOf(address string) string {
	address, _, _ = strings.Cut(secret.URL(address), "?")
	address = strings.Replace(strings.TrimRight(address, "/"), secret.Mask+"@", "", 1)
	host := strings.Index(address, "://") + len("://")
	if slash := strings.Index(address[min(host, len(address)):], "/"); slash >= 0 {
		return address[:host+slash+1] + fingerprint.Hide(address[host+slash+1:])
	}
	return address
}

func classifyComplaint(message string) string {
	// Whole words only: a digest or a port may hold the digits of a status.
	text := " " + strings.Join(strings.FieldsFunc(strings.ToLower(message), func(r rune) bool {
		return strings.ContainsRune(" :,.()", r)
	}), " ") + " "
	for _, class := range []struct{ kind, signs string }{
		{lostBlobs, "missing digest|cachenotfoundexception|lost inputs|do not exist remotely|remote cache eviction"},
		{errorUnauthorized, " 401 | 407 |unauthenticated|unauthorized"},
		{errorForbidden, " 403 | 405 |permission_denied|permission denied|forbidden|access denied"},
		{errorCredentials, "credential|authenticat|access token|invalid_grant|api key|certificate_required|bad_certificate|unknown_ca"},
		{errorTooLarge, " 413 |resource_exhausted|larger than max"},
		{errorRefused, "connection refused"},
		{errorTimeout, "timed out|timeout|deadline_exceeded"},
		{errorTLS, "ssl|certificate"},
		{errorUnreachable, "unknownhost|unknown host|name or service|no route|unreachable|unavailable io exception"},
		{errorServer, " 500 | 502 | 503 | 504 | 507 |unavailable|internal"},
	} {
		for sign := range strings.SplitSeq(class.signs, "|") {
			if strings.Contains(text, sign) {
				return class.kind
			}
		}
	}
	return otherError
}
