package explain

import (
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/bep"
)

// The kinds of complaint about a cache. Bazel's own text is not kept: it can quote a URL or a reply.
const (
	errorUnauthorized = "401 unauthorized"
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

// effectiveFlags spells the options in a build's events as command-line words.
func effectiveFlags(events *bep.Build) []string {
	words := make([]string, len(events.Options))
	for i, option := range events.Options {
		words[i] = "--" + option.Name + "=" + option.Value
	}
	return words
}

// setupOf tells from a build's events how it used its caches.
func setupOf(events *bep.Build) fingerprint.Setup {
	options := bazelrc.ParseFlags(effectiveFlags(events))
	setup := fingerprint.Setup{Command: events.Command, Disk: options.Value("disk_cache")}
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
	counts := map[string]int{}
	for _, complaint := range events.CacheErrors {
		kind := classifyComplaint(complaint.Message)
		if kind == lostBlobs {
			setup.LostBlobs = true
		} else if counts[kind] += complaint.Count; counts[kind] > counts[setup.Error] {
			setup.Error = kind
		}
	}
	return setup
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
		{lostBlobs, "missing digest|cachenotfoundexception|lost inputs|do not exist remotely"},
		{errorUnauthorized, " 401 |unauthenticated"},
		{errorForbidden, " 403 | 405 |permission_denied|permission denied"},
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
