package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/doctor/workflow"
	"gpushard/internal/format/bazelrc"
)

const (
	diskCacheFlag       = "--disk_cache=~/.cache/bazel-disk-cache"
	repositoryCacheFlag = "--repository_cache=~/.cache/bazel-repository-cache"
)

// noCacheAtAll is the subject of the finding whose fix falls back on a disk cache.
const noCacheAtAll = "none"

func isRemote(option bazelrc.Option) bool {
	return option.Value != "" && (option.Name == "remote_cache" || option.Name == "remote_executor")
}

func isCache(option bazelrc.Option) bool {
	return isRemote(option) || option.Value != "" && option.Name == "disk_cache"
}

func (u use) hasRemote() bool {
	return u.Options.Value("remote_cache") != "" || u.Options.Value("remote_executor") != ""
}

// onlyForOthers returns what the same command line would also get if its command were another.
func (u use) onlyForOthers() bazelrc.Options {
	var options bazelrc.Options
	for _, command := range []string{"test", "coverage", "run"} {
		line := u.Line
		line.Command = command
		other, _ := u.Files.Expand(line) // a command that Bazel refuses has no options
		for _, option := range other.Options {
			last, _ := other.Options.Last(option.Name)
			wins := option == last || option.Name == "config" || option.Name == "credential_helper"
			if wins && option.File != "" && !slices.Contains(u.Options, option) && !slices.Contains(options, option) {
				options = append(options, option)
			}
		}
		if slices.ContainsFunc(options, isCache) {
			return options
		}
		options = nil
	}
	return nil
}

func (e *examination) checkCache(u use) {
	hasDisk := u.Options.Value("disk_cache") != ""
	if accept, ok := u.Options.Last("remote_accept_cached"); ok && !accept.Bool() && workflow.Known(accept.Value) {
		e.add(accept, Finding{
			Kind: KindNoCache, Severity: Warning, subject: accept.Name,
			Message: "--remote_accept_cached is off, so cached results are ignored",
			Fix:     "remove the flag, unless this job exists to refill the cache",
		})
	}
	if u.hasRemote() {
		return
	}
	others := u.onlyForOthers()
	i := slices.IndexFunc(others, isRemote)
	if i < 0 && !hasDisk {
		i = slices.IndexFunc(others, isCache)
	}
	switch {
	case i >= 0 && !u.Options.Has(others[i].Name) && (u.complete || u.job == nil):
		e.cacheForOtherCommand(u, others[i], others, Error)
	case !u.complete || u.call.Managed:
	case !hasDisk:
		e.noCache(u)
	case u.job != nil && u.job.Fresh:
		e.add(u.place(), Finding{
			Kind: KindNoCache, Severity: Info, subject: "fresh", topic: "fresh",
			Message: u.name + " has only a disk cache, and its runner starts with an empty disk",
			Fix:     "use a remote cache, or restore the folder with actions/cache",
		})
	}
}

func (e *examination) cacheForOtherCommand(u use, endpoint bazelrc.Option, others bazelrc.Options, severity string) {
	at, flag := endpoint, "--"+endpoint.Name
	// The endpoint may be in a config that only the other command switches on.
	for _, option := range slices.Backward(others) {
		if option.Name == "config" && option.Value == at.Config && !slices.Contains(u.Options.Values("config"), at.Config) {
			at, flag = option, "--config="+option.Value
		}
	}
	section := bazelrc.Option{Command: "build", Config: at.Config}
	fix := fmt.Sprintf("start this line, and any with the cache's credentials, with `%s`", section.Section())
	if at.Name == "remote_executor" {
		fix = fmt.Sprintf("add `%s --remote_cache` with the same address, or %s", section.Section(), fix)
	}
	e.add(at, Finding{
		Kind: KindNoCache, Severity: severity, subject: u.call.File + fmt.Sprint(u.call.Line),
		Message: fmt.Sprintf("%s does not use this cache: %s is set only under `%s`", u.name, flag, at.Section()),
		Fix:     fix,
		topic:   flag + at.Section(),
		rcLines: copyCacheFlags(section, others),
	})
}

// copyCacheFlags repeats, under section, the flags that reach a cache. It copies all or none: an
// address without its credentials would fail every build.
func copyCacheFlags(section bazelrc.Option, options bazelrc.Options) []string {
	var lines []string
	for _, option := range options {
		switch option.Name {
		case "remote_header", "remote_cache_header", "remote_default_exec_properties":
			return nil // these add up, so the other command would get them twice
		case "remote_executor":
			if options.Has("remote_cache") {
				continue
			}
			// The executor's cache is shared without moving the build to its workers.
			if option.Name = "remote_cache"; !strings.Contains(option.Value, "://") && !strings.HasPrefix(option.Value, "unix:") {
				option.Value = "grpcs://" + option.Value
			}
		case "remote_cache", "disk_cache", "remote_instance_name", "remote_proxy", "remote_timeout", uploadFlag,
			"tls_certificate", "tls_client_certificate", "tls_client_key",
			"credential_helper", "google_credentials", "google_default_credentials", "google_auth_scopes":
		default:
			continue
		}
		if holdsCredential(option) || secret.IsValue(option.Value) || !workflow.Known(option.Value) {
			return nil
		}
		lines = append(lines, rcLine(section.Section(), "--"+option.Name+"="+option.Value))
	}
	return lines
}

func (e *examination) noCache(u use) {
	at := u.place()
	finding := Finding{
		Kind: KindNoCache, Severity: Error, subject: noCacheAtAll, topic: noCacheAtAll,
		Message: u.name + " has no remote or disk cache",
		Fix:     "add `build --remote_cache=URL` or `build " + diskCacheFlag + "` to .bazelrc",
		rcLines: []string{rcLine("build", diskCacheFlag)},
	}
	if e.version.AtLeast(7, 4) {
		finding.rcLines = append(finding.rcLines, "build --experimental_disk_cache_gc_max_size=50G")
	}
	var configs []string
	for _, option := range u.Files.Options {
		if isCache(option) && option.Config != "" && slices.Contains(bazelrc.Inherited(u.Line.Command), option.Command) {
			configs = appendNew(configs, option.Config)
		}
	}
	if off, ok := switchedOff(u.Options); ok {
		at, finding.rcLines = off, nil
		finding.Message += fmt.Sprintf(": the empty --%s here switches it off", off.Name)
		finding.Fix = "remove this flag"
	} else if len(configs) > 0 {
		finding.Fix = fmt.Sprintf("pass --config with one that has a cache (%s), or %s", strings.Join(configs, ", "), finding.Fix)
	}
	e.add(at, finding)
}

// switchedOff returns the empty flag that cancels an earlier cache.
func switchedOff(options bazelrc.Options) (bazelrc.Option, bool) {
	if i := slices.IndexFunc(options, isCache); i >= 0 {
		return options.Last(options[i].Name)
	}
	return bazelrc.Option{}, false
}

func (e *examination) checkRepositoryCache(u use) {
	cache, given := u.Options.Last("repository_cache")
	if cache.Value != "" || !given && !u.complete {
		return
	}
	finding := Finding{
		Kind: KindNoRepositoryCache, Severity: Warning,
		Message: "no --repository_cache: downloads are kept under Bazel's output root, which a fresh container lacks",
		Fix:     "add `common " + repositoryCacheFlag + "` to .bazelrc, and keep that folder between CI runs",
		rcLines: []string{rcLine(cmp.Or(cache.Section(), "common"), repositoryCacheFlag)},
	}
	if given {
		finding.Message = "the repository cache is off, so each new output base downloads every dependency again"
		finding.Fix = "give this flag a folder that is kept between runs"
	} else if u.job == nil {
		finding.Severity = Info
	}
	e.add(cache, finding)
}
