package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
)

const (
	actionCacheService = "build.bazel.remote.execution.v2.ActionCache"
	storageService     = "build.bazel.remote.execution.v2.ContentAddressableStorage"
	byteStreamService  = "google.bytestream.ByteStream"

	// Servers refuse messages over 4 MiB, and some over less.
	writeChunkSize  = 256 << 10
	digestsPerQuery = 10000
)

// grpcStore speaks the cache half of the Remote Execution API, with the calls that Bazel makes.
// The numbers are those of each request's fields.
type grpcStore struct{ *connection }

// digestFunction is the value of DigestFunction to send. Servers infer all others from the hash's length.
func digestFunction(digest Digest) int64 {
	const blake3 = 9
	if digest.isBLAKE3() {
		return blake3
	}
	return 0
}

func (s grpcStore) getResult(ctx context.Context, action Digest) ([]byte, error) {
	request := message{}.text(1, s.endpoint.instance).digest(2, action).number(6, digestFunction(action))
	return s.callOnce(ctx, actionCacheService+"/GetActionResult", request)
}

func (s grpcStore) putResult(ctx context.Context, action Digest, result []byte) error {
	request := message{}.text(1, s.endpoint.instance).digest(2, action).bytes(3, result)
	_, err := s.callOnce(ctx, actionCacheService+"/UpdateActionResult", request)
	return err
}

func (s grpcStore) getBlob(ctx context.Context, blob Digest) ([]byte, error) {
	var data []byte
	request := message{}.text(1, s.resource("blobs", blob))
	err := s.call(ctx, byteStreamService+"/Read", []message{request}, func(response []byte) error {
		parsed, err := parseFields(response)
		if data = append(data, parsed.last(10)...); int64(len(data)) > blob.Size {
			return fmt.Errorf("%w: longer than %d bytes", errCorrupt, blob.Size)
		}
		return err
	})
	return data, err
}

func (s grpcStore) putBlob(ctx context.Context, blob Digest, data []byte) error {
	var requests []message
	name := s.resource("uploads/"+newUUID()+"/blobs", blob)
	for offset := 0; offset < len(data); offset += writeChunkSize {
		end := min(offset+writeChunkSize, len(data))
		request := message{}.text(1, name).number(2, int64(offset))
		if end == len(data) {
			request = request.number(3, 1) // finish_write
		}
		requests, name = append(requests, request.bytes(10, data[offset:end])), ""
	}
	return s.call(ctx, byteStreamService+"/Write", requests, func(response []byte) error {
		parsed, err := parseFields(response)
		if committed := int64(parsed.numbers[1]); err == nil && committed != blob.Size {
			return fmt.Errorf("%w: the server kept %d of %d bytes", errRefused, committed, blob.Size)
		}
		return err
	})
}

func (s grpcStore) hasBlobs(ctx context.Context, blobs []Digest) (bool, error) {
	for start := 0; start < len(blobs); start += digestsPerQuery {
		request := message{}.text(1, s.endpoint.instance)
		for _, blob := range blobs[start:min(start+digestsPerQuery, len(blobs))] {
			request = request.digest(2, blob)
		}
		response, err := s.callOnce(ctx, storageService+"/FindMissingBlobs", request.number(3, digestFunction(blobs[0])))
		if err != nil {
			return false, err
		}
		if parsed, err := parseFields(response); err != nil || len(parsed.bytes[2]) > 0 {
			return false, err
		}
	}
	return true, nil
}

func (s grpcStore) resource(kind string, blob Digest) string {
	return path.Join(s.endpoint.instance, kind, blob.Hash, fmt.Sprint(blob.Size))
}

func newUUID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
