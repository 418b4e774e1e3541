package doctor

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/doctor/workflow"
	"gpushard/internal/format/bazelrc"
)

// checkCredentials looks at every line, used or not: a secret in a shared file has leaked either way.
func (e *examination) checkCredentials(files *bazelrc.Files) {
	for _, option := range files.Options {
		if !workflow.Known(option.Value) || !holdsCredential(option) || e.private(option.File) {
			continue
		}
		e.add(option, Finding{
			Kind: KindCredentials, Severity: Error,
			Message: fmt.Sprintf("--%s holds a credential in a file that others can read", option.Name),
			Fix:     "revoke it, and give the new one through --credential_helper, ~/.netrc, or an rc file that git ignores",
		})
	}
}

// private reports whether a file is one of the places meant for one user's or one host's secrets.
func (e *examination) private(path string) bool {
	if within(e.git.root, path) {
		return e.git.ignores(path)
	}
	home := e.Env.Get("HOME")
	return home != "" && within(home, path) || within("/etc", path)
}

// holdsCredential asks for more evidence than the secret package, which may hide what is harmless.
func holdsCredential(option bazelrc.Option) bool {
	if isRemote(option) && !strings.Contains(option.Value, "://") {
		return isCredential("grpcs://" + option.Value)
	}
	isHeader := strings.HasSuffix(option.Name, "_header")
	if !isHeader && !strings.HasSuffix(option.Name, "_env") && option.Name != "define" {
		return isCredential(option.Value)
	}
	name, value, _ := strings.Cut(option.Value, "=")
	harmless := len(value) < 2 || slices.Contains([]string{"true", "false", "yes", "no", "on", "off"}, strings.ToLower(value)) ||
		strings.HasPrefix(value, "$") || // a placeholder
		!isHeader && strings.HasPrefix(value, "/") || // where the secret is kept
		strings.HasSuffix(strings.ReplaceAll(strings.ToLower(name), "-", "_"), "cache_key")
	return secret.IsName(name) && !harmless || isCredential(value)
}

func isCredential(value string) bool {
	// A query is often harmless, and "ssh://git@host" has no password.
	if address, err := url.Parse(value); err == nil && address.Host != "" {
		if _, has := address.User.Password(); has {
			return true
		}
		for name := range address.Query() {
			if secret.IsName(name) {
				return true
			}
		}
		return address.User != nil && address.Scheme != "ssh" || secret.IsValue(address.Path)
	}
	// Without its equals signs, -DHAVE_KEY=1 is no assignment to a secret name.
	return secret.IsValue(strings.ReplaceAll(value, "=", " "))
}
