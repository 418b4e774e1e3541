// Package store is a client for Bazel's caches: a directory, HTTP(S) and gRPC(S). Client moves blobs
// and ActionResults, Budget keeps a bad cache from holding up a run, and Probe looks for faults.
package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
)

// Client talks to one cache. It is safe for concurrent use, streams blobs, and waits for as long
// as its context allows. Its errors hold no secret.
type Client struct {
	endpoint Endpoint
	backend  backend
	// openErr, if set, is why backend is nil. Every call returns it.
	openErr error
	// knownFunctions is nil until the cache has been asked.
	knownFunctions atomic.Pointer[[]string]
}

// NewClient returns a client, and contacts nothing yet.
func NewClient(endpoint Endpoint) *Client {
	c := &Client{endpoint: endpoint}
	c.backend, c.openErr = openBackend(endpoint)
	return c
}

// Endpoint returns the cache that the client uses.
func (c *Client) Endpoint() Endpoint { return c.endpoint }

// Close frees the client's connections.
func (c *Client) Close() {
	if c.openErr == nil {
		c.backend.close()
	}
}

// GetResult returns an action's entry, or ErrNotFound.
func (c *Client) GetResult(ctx context.Context, action Digest) (*remote.ActionResult, error) {
	if err := c.canRead(action); err != nil {
		return nil, err
	}
	return c.backend.getResult(ctx, action)
}

// PutResult stores an action's entry. Write its blobs first: servers refuse an entry that lacks them.
func (c *Client) PutResult(ctx context.Context, action Digest, result *remote.ActionResult) error {
	if err := errors.Join(c.canWrite(), c.canRead(action)); err != nil {
		return err
	}
	return c.backend.putResult(ctx, action, result)
}

// ReadBlob copies a SHA-256 or BLAKE3 blob to out, or returns ErrNotFound. The bytes are checked
// against the digest as they pass, so after any error the caller must discard what it was given.
func (c *Client) ReadBlob(ctx context.Context, blob Digest, out io.Writer) error {
	if err := c.canRead(blob); err != nil {
		return err
	}
	checked := &checkedWriter{out: out, want: blob, sum: newHash(blob.Function)}
	if blob.Size > 0 { // caches need not store the empty blob
		if err := c.backend.readBlob(ctx, blob, checked); err != nil {
			return err
		}
	}
	return checked.check()
}

// WriteBlob stores size bytes of content and returns their digest. It reads them twice.
func (c *Client) WriteBlob(ctx context.Context, content io.ReaderAt, size int64) (Digest, error) {
	if err := c.canWrite(); err != nil {
		return Digest{}, err
	}
	functions, err := c.functions(ctx)
	if err != nil {
		return Digest{}, err
	}
	sum := newHash(functions[0])
	if _, err := io.CopyN(sum, io.NewSectionReader(content, 0, size), size); err != nil {
		return Digest{}, err
	}
	blob := Digest{hex.EncodeToString(sum.Sum(nil)), size, functions[0]}
	if size == 0 {
		return blob, nil
	}
	return blob, c.backend.writeBlob(ctx, blob, content)
}

func (c *Client) canRead(digest Digest) error {
	if !digest.valid() {
		return fmt.Errorf("%w: it holds a malformed digest", errCorrupt)
	}
	return c.openErr
}

func (c *Client) canWrite() error {
	if c.endpoint.ReadOnly {
		return errReadOnly
	}
	return c.openErr
}

// functions returns the digest functions under which to look for gpushard's own entries. The first
// is the one to write with: SHA-256, unless a gRPC server has BLAKE3 and either lacks SHA-256 or is
// sent BLAKE3 by Bazel. SHA-256 cannot be named in an upload, so such a server may mistake it.
func (c *Client) functions(ctx context.Context) ([]string, error) {
	if known := c.knownFunctions.Load(); known != nil {
		return *known, nil
	}
	if c.openErr != nil {
		return nil, c.openErr
	}
	capabilities, err := c.backend.capabilities(ctx)
	if err != nil && !errors.Is(err, errRefused) {
		return nil, err
	}
	has := func(name string) bool { return slices.Contains(capabilities.GetDigestFunctions(), functionNamed(name)) }
	functions := []string{sha256Function}
	switch {
	case has(blake3Function) && !has(sha256Function):
		functions = []string{blake3Function}
	case has(blake3Function) && functionNamed(c.endpoint.digestFunction) == remote.DigestFunction_BLAKE3:
		functions = []string{blake3Function, sha256Function}
	}
	c.knownFunctions.Store(&functions)
	return functions, nil
}
