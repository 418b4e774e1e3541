package remotecache

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/environ"
)

// FromFlags returns the caches that Bazel would use, given its effective options in order as
// command-line words: the remote cache first, then the disk cache. There may be none.
// Options about other things are ignored. Relative paths start from workspace.
func FromFlags(words []string, workspace string, env environ.Env) ([]Endpoint, error) {
	flags := readFlags(words)
	base := Endpoint{workspace: workspace, env: env}
	var endpoints []Endpoint
	if address := cmp.Or(flags.last("remote_cache"), flags.last("remote_executor")); address != "" {
		remote := base
		if err := remote.setURL(address); err != nil {
			return nil, err
		}
		endpoints = append(endpoints, remote.WithFlags(words))
	}
	if directory := flags.last("disk_cache"); directory != "" {
		// Bazel writes to its disk cache even when uploads are off.
		base.directory = base.resolve(directory)
		endpoints = append(endpoints, base)
	}
	return endpoints, nil
}

// WithFlags returns the endpoint with Bazel's options for credentials, TLS, the instance name and
// uploads applied over those it has. Its address does not change.
func (e Endpoint) WithFlags(words []string) Endpoint {
	flags := readFlags(words)
	for name, field := range map[string]*string{
		"tls_certificate": &e.authorities, "tls_client_certificate": &e.certificate, "tls_client_key": &e.key,
	} {
		if flags[name] != nil {
			*field = e.resolve(flags.last(name))
		}
	}
	if flags["remote_instance_name"] != nil {
		e.instance = flags.last("remote_instance_name")
	}
	if flags["remote_upload_local_results"] != nil {
		e.ReadOnly = slices.Contains([]string{"false", "no", "0", "f", "n"}, strings.ToLower(flags.last("remote_upload_local_results")))
	}
	if socket, ok := strings.CutPrefix(flags.last("remote_proxy"), "unix:"); ok {
		e.socket = filepath.Clean(socket)
	}
	e.headers = slices.Concat(e.headers, flags["remote_header"], flags["remote_cache_header"])
	e.helpers = slices.Concat(e.helpers, flags["credential_helper"])
	return e
}

// flagValues holds each option's values in order, by its name without dashes.
type flagValues map[string][]string

func (f flagValues) last(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func readFlags(words []string) flagValues {
	flags := flagValues{}
	for i := 0; i < len(words) && words[i] != "--"; i++ {
		flag, isFlag := strings.CutPrefix(words[i], "--")
		if !isFlag {
			continue
		}
		name, value, hasValue := strings.Cut(flag, "=")
		switch name {
		case "experimental_credential_helper":
			name = "credential_helper"
		case "remote_http_cache":
			name = "remote_cache"
		case "noremote_upload_local_results":
			name, value = "remote_upload_local_results", "false"
		}
		switch name {
		case "remote_upload_local_results":
		case "remote_cache", "remote_executor", "disk_cache", "remote_proxy", "remote_instance_name", "remote_header",
			"remote_cache_header", "credential_helper", "tls_certificate", "tls_client_certificate", "tls_client_key":
			if !hasValue && i+1 < len(words) {
				i++
				value = words[i]
			}
		default:
			continue
		}
		flags[name] = append(flags[name], value)
	}
	return flags
}
