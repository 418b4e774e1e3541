package store

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
)

// Endpoint is a cache and the means to get into it. It holds secrets: print only its String.
type Endpoint struct {
	// ReadOnly is set when uploads are off, and then nothing is written. Bazel itself still writes
	// to a disk cache then.
	ReadOnly bool

	// Exactly one of directory and url is set. A unix: address has a socket too.
	directory string
	url       *url.URL
	socket    string

	instance string
	headers  []string // NAME=VALUE
	helpers  []string // [HOST=]PATH
	google   googleOptions
	// digestFunction and compression are what Bazel asks of the server.
	digestFunction string
	compression    bool
	// The files of --tls_certificate, --tls_client_certificate and --tls_client_key.
	authorities, certificate, key string
	// workspace is where credential helpers run, and what relative paths start from.
	workspace string
	env       environ.Env
}

// FromURL reads a cache's address as users give it to gpushard: an http, https, grpc, grpcs, unix
// or file URL, HOST:PORT for grpcs, or a directory.
func FromURL(address string, env environ.Env) (Endpoint, error) {
	endpoint := Endpoint{env: env}
	if address == "" {
		return Endpoint{}, errors.New("the cache's address is empty; give a directory, or a URL such as grpcs://HOST")
	}
	path, isFile := strings.CutPrefix(address, "file://")
	firstPart, _, _ := strings.Cut(address, "/")
	if !isFile && strings.Contains(firstPart, ":") {
		return endpoint, endpoint.setURL(address)
	}
	if _, err := os.Stat(address); err != nil && address == firstPart && strings.Index(address, ".") > 0 {
		return Endpoint{}, fmt.Errorf("cache address %q may be a host or a directory; put grpcs:// or ./ before it", secret.URL(address))
	}
	if unescaped, err := url.PathUnescape(path); isFile && err == nil {
		path = unescaped
	}
	endpoint.directory = endpoint.resolve(path)
	return endpoint, nil
}

// setURL reads the value of --remote_cache, for which no scheme means grpcs.
func (e *Endpoint) setURL(address string) error {
	if socket, ok := strings.CutPrefix(address, "unix:"); ok {
		e.url, e.socket = &url.URL{Scheme: "grpc", Host: "localhost"}, filepath.Clean(socket)
		return nil
	}
	if !strings.Contains(address, "://") {
		address = "grpcs://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		// The parser's own message quotes the password.
		return fmt.Errorf("cache address %q is not a URL; write SCHEME://HOST[:PORT][/PATH], and percent-encode a password", secret.URL(address))
	}
	switch parsed.Scheme {
	case "http", "https", "grpc", "grpcs":
		e.url = parsed
		return nil
	}
	return fmt.Errorf("cache address %q has an unknown scheme; use http, https, grpc, grpcs or a directory", secret.URL(address))
}

// resolve makes a path absolute as Bazel would when started in the workspace.
func (e Endpoint) resolve(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(e.env.Get("HOME"), rest)
	}
	path = strings.TrimPrefix(path, "%workspace%/")
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(e.workspace, path)
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// Protocol is "directory", "http", "https", "grpc" or "grpcs".
func (e Endpoint) Protocol() string {
	if e.url == nil {
		return "directory"
	}
	return e.url.Scheme
}

// String returns the address with no secret in it.
func (e Endpoint) String() string {
	switch {
	case e.url == nil:
		return e.directory
	case e.socket != "" && e.url.Host == "localhost" && e.isGRPC():
		return "unix:" + e.socket
	}
	return secret.URL(e.url.String())
}

// BazelFlag returns the flag that points Bazel at this cache, with any password that its URL has.
func (e Endpoint) BazelFlag() string {
	switch {
	case e.url == nil:
		return "--disk_cache=" + e.directory
	case strings.HasPrefix(e.String(), "unix:"):
		return "--remote_cache=" + e.String()
	}
	return "--remote_cache=" + e.url.String()
}

// SameCache reports whether two endpoints are one cache, so that credentials for one are meant for the other.
func (e Endpoint) SameCache(other Endpoint) bool { return e.location() == other.location() }

func (e Endpoint) location() string {
	if e.url == nil || strings.HasPrefix(e.String(), "unix:") {
		return e.String()
	}
	return e.url.Scheme + "://" + strings.ToLower(e.url.Hostname()) + ":" + e.port() + strings.TrimRight(e.url.Path, "/")
}

func (e Endpoint) port() string {
	if e.url.Scheme == "http" {
		return cmp.Or(e.url.Port(), "80")
	}
	return cmp.Or(e.url.Port(), "443") // gRPC's default, even without TLS
}

func (e Endpoint) isGRPC() bool { return strings.HasPrefix(e.Protocol(), "grpc") }

func (e Endpoint) usesTLS() bool { return strings.HasSuffix(e.Protocol(), "s") }
