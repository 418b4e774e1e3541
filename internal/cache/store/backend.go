package store

import (
	"context"
	"errors"
	"fmt"
	"io"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"
)

// backend is one protocol. It is safe for concurrent use, and checks nothing against digests.
type backend interface {
	getResult(ctx context.Context, action Digest) (*remote.ActionResult, error)
	putResult(ctx context.Context, action Digest, result *remote.ActionResult) error
	readBlob(ctx context.Context, blob Digest, out io.Writer) error
	writeBlob(ctx context.Context, blob Digest, content io.ReaderAt) error
	hasBlobs(ctx context.Context, blobs []Digest) (bool, error)
	// capabilities returns nil for a protocol that has none.
	capabilities(ctx context.Context) (*remote.CacheCapabilities, error)
	close()
}

// openBackend reads the endpoint's TLS files, and contacts nothing.
func openBackend(endpoint Endpoint) (backend, error) {
	if endpoint.url == nil {
		return directoryBackend(endpoint.directory), nil
	}
	tlsConfig, err := endpoint.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCredentials, err)
	}
	if endpoint.isGRPC() {
		return openGRPC(endpoint, tlsConfig)
	}
	return openHTTP(endpoint, tlsConfig), nil
}

// ErrNotFound is the answer for an entry or a blob that the cache does not hold.
var ErrNotFound = errors.New("not found")

// The other classes of error. One of no class means that the cache cannot be reached or is broken.
var (
	errUnauthenticated = errors.New("authentication failed")
	errDenied          = errors.New("access denied")
	errTooLarge        = errors.New("too large")
	errRefused         = errors.New("refused")
	errCorrupt         = errors.New("corrupt entry")
	errCredentials     = errors.New("cannot load credentials")
	errReadOnly        = errors.New("uploads are off")
	errTimeout         = errors.New("no answer")
)

func isAccessError(err error) bool {
	return errors.Is(err, errUnauthenticated) || errors.Is(err, errDenied)
}

// maxResultSize is far above the ActionResult of an action with 10,000 outputs.
const maxResultSize = 16 << 20

func readResult(reader io.Reader) (*remote.ActionResult, error) {
	data, err := readAtMost(reader, maxResultSize)
	if err != nil {
		return nil, err
	}
	result := &remote.ActionResult{}
	if proto.Unmarshal(data, result) != nil {
		return nil, fmt.Errorf("%w: not an ActionResult", errCorrupt)
	}
	return result, nil
}

// readAtMost reads everything, unless there is more than limit.
func readAtMost(reader io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: longer than %d bytes", errCorrupt, limit)
	}
	return data, err
}
