package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Digest names an action or a blob.
type Digest struct {
	Hash string
	Size int64
	// Function is the hash function as execution logs name it, such as "BLAKE3". Empty means SHA-256.
	Function string
}

func digestOf(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest{Hash: hex.EncodeToString(sum[:]), Size: int64(len(data))}
}

// valid guards paths and URLs, since digests come from logs and from the cache.
func (d Digest) valid() bool {
	return d.Size >= 0 && len(d.Hash) >= 32 && len(d.Hash) <= 128 && strings.Trim(d.Hash, "0123456789abcdef") == ""
}

// isBLAKE3 picks out the one function of Bazel's that the length of a hash does not tell.
func (d Digest) isBLAKE3() bool { return strings.EqualFold(d.Function, "blake3") }

// store is one protocol. A get returns errNotFound for what is absent. It is safe for concurrent use.
type store interface {
	getResult(ctx context.Context, action Digest) ([]byte, error)
	putResult(ctx context.Context, action Digest, result []byte) error
	// getBlob reads no more than the digest's size, and leaves checking the hash to its caller.
	getBlob(ctx context.Context, blob Digest) ([]byte, error)
	putBlob(ctx context.Context, blob Digest, data []byte) error
	hasBlobs(ctx context.Context, blobs []Digest) (bool, error)
	close()
}

func openStore(ctx context.Context, endpoint Endpoint) (store, error) {
	if endpoint.url == nil {
		return directoryStore(endpoint.directory), nil
	}
	connection, err := connect(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	if endpoint.isGRPC() {
		return grpcStore{connection}, nil
	}
	return httpStore{connection}, nil
}

// The classes of error that callers act on. Any other means that the cache cannot be reached or is broken.
var (
	errNotFound    = errors.New("not found")
	errDenied      = errors.New("access denied")
	errTooLarge    = errors.New("too large")
	errRefused     = errors.New("refused")
	errCorrupt     = errors.New("corrupt entry")
	errCredentials = errors.New("cannot load credentials")
)

// maxResultSize is far above the ActionResult of an action with 10,000 outputs.
const maxResultSize = 16 << 20

// readAtMost reads everything, unless there is more than limit.
func readAtMost(reader io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: longer than %d bytes", errCorrupt, limit)
	}
	return data, err
}
