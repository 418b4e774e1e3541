package store

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
)

// FromOptions returns the caches that Bazel uses with these effective options: the remote cache
// first, then the disk cache. There may be none. Relative paths start from workspace.
func FromOptions(options bazelrc.Options, workspace string, env environ.Env) ([]Endpoint, error) {
	var endpoints []Endpoint
	if address := cmp.Or(options.Value("remote_cache"), options.Value("remote_executor")); address != "" {
		remote := Endpoint{workspace: workspace, env: env}
		if err := remote.setURL(address); err != nil {
			return nil, err
		}
		endpoints = append(endpoints, remote.WithOptions(options))
	}
	if directory := options.Value("disk_cache"); directory != "" {
		disk := Endpoint{workspace: workspace, env: env}
		disk.directory = disk.resolve(directory)
		endpoints = append(endpoints, disk.WithOptions(options))
	}
	return endpoints, nil
}

// InWorkspace returns the endpoint with the folder that later options' relative paths start from.
func (e Endpoint) InWorkspace(workspace string) Endpoint {
	e.workspace = workspace
	return e
}

// WithOptions returns the endpoint with Bazel's options for credentials, TLS, the instance name, uploads,
// compression and the digest function applied over those it has. Its address does not change.
func (e Endpoint) WithOptions(options bazelrc.Options) Endpoint {
	for name, field := range map[string]*string{
		"tls_certificate": &e.authorities, "tls_client_certificate": &e.certificate, "tls_client_key": &e.key,
		"google_credentials": &e.google.file,
	} {
		if options.Has(name) {
			*field = e.resolve(options.Value(name))
		}
	}
	if options.Has("remote_instance_name") {
		e.instance = options.Value("remote_instance_name")
	}
	if socket, ok := strings.CutPrefix(options.Value("remote_proxy"), "unix:"); ok {
		e.socket = filepath.Clean(socket)
	}
	if options.Has("google_auth_scopes") {
		e.google.scopes = strings.Split(options.Value("google_auth_scopes"), ",")
	}
	e.google.useDefault = options.Bool("google_default_credentials", e.google.useDefault)
	e.digestFunction = cmp.Or(options.Value("digest_function"), e.digestFunction)
	e.compression = options.Bool("remote_cache_compression", e.compression)
	e.ReadOnly = !options.Bool("remote_upload_local_results", !e.ReadOnly)
	e.headers = slices.Concat(e.headers, options.Values("remote_header"), options.Values("remote_cache_header"))
	e.helpers = slices.Concat(e.helpers, options.Values("credential_helper"))
	return e
}

// Find returns the cache at address, with the credentials that the rc files read in the absolute
// path dir give for that very cache and no other. line holds any --bazelrc and --config.
// An empty address means the cache that those files configure.
func Find(address string, line bazelrc.CommandLine, dir string, env environ.Env) (Endpoint, error) {
	files, err := bazelrc.Reader{Dir: dir, Env: env, MissingImport: func(error) {}}.Read(line.Startup)
	if err != nil {
		return Endpoint{}, err
	}
	workspace := cmp.Or(files.Workspace, dir)
	line.Command = "test" // it inherits the lines for build
	invocation, err := files.Expand(line)
	if err != nil {
		return Endpoint{}, err
	}
	if len(invocation.Undefined) > 0 {
		return Endpoint{}, errors.New("no rc file defines --config=" + invocation.Undefined[0].Value)
	}
	digestFunction := invocation.Startup.All("digest_function")
	if address == "" {
		endpoints, err := FromOptions(slices.Concat(digestFunction, invocation.Options), workspace, env)
		if len(endpoints) == 0 {
			return Endpoint{}, cmp.Or(err, errors.New("no rc file here sets a cache; give its URL, or the --config that sets it"))
		}
		return endpoints[0], nil
	}
	wanted, err := FromURL(address, env)
	if err != nil {
		return Endpoint{}, err
	}
	wanted.workspace, wanted.digestFunction = workspace, digestFunction.Value("digest_function")
	for _, options := range candidateOptions(invocation) {
		endpoints, _ := FromOptions(slices.Concat(digestFunction, options), workspace, env) // a malformed address is not the wanted one
		if i := slices.IndexFunc(endpoints, wanted.SameCache); i >= 0 {
			if wanted.url != nil && wanted.url.User != nil {
				endpoints[i].url = wanted.url
			}
			return endpoints[i], nil
		}
	}
	// A helper that names its hosts is meant for them, whichever cache the files set.
	wanted.helpers = slices.DeleteFunc(invocation.Options.Values("credential_helper"), func(helper string) bool {
		return !strings.Contains(helper, "=")
	})
	return wanted, nil
}

// candidateOptions gives the options in effect, then those with each config that sets a cache.
func candidateOptions(invocation bazelrc.Invocation) []bazelrc.Options {
	candidates := []bazelrc.Options{invocation.Options}
	all := invocation.Files.Options
	for _, option := range slices.Concat(all.All("remote_cache"), all.All("remote_executor")) {
		if option.Config == "" {
			continue
		}
		line := invocation.Line
		line.Flags = append(slices.Clone(line.Flags), "--config="+option.Config)
		if configured, err := invocation.Files.Expand(line); err == nil {
			candidates = append(candidates, configured.Options)
		}
	}
	return candidates
}
