package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/google/uuid"
	"google.golang.org/genproto/googleapis/bytestream"
)

// Servers refuse messages over 4 MiB, and some over less.
const (
	writeChunkSize  = 256 << 10
	digestsPerQuery = 10000
)

// grpcBackend speaks the cache half of the Remote Execution API, with the calls that Bazel makes.
// Every request names its digest function, since a server left to guess may use its own default.
type grpcBackend struct {
	*grpcChannel
	instance string
}

func (g grpcBackend) getResult(ctx context.Context, action Digest) (result *remote.ActionResult, err error) {
	err = g.call(ctx, func(ctx context.Context) (err error) {
		result, err = remote.NewActionCacheClient(g.conn).GetActionResult(ctx, &remote.GetActionResultRequest{
			InstanceName: g.instance, ActionDigest: action.proto(), DigestFunction: functionNamed(action.Function),
		})
		return err
	})
	return result, err
}

func (g grpcBackend) putResult(ctx context.Context, action Digest, result *remote.ActionResult) error {
	return g.call(ctx, func(ctx context.Context) error {
		_, err := remote.NewActionCacheClient(g.conn).UpdateActionResult(ctx, &remote.UpdateActionResultRequest{
			InstanceName: g.instance, ActionDigest: action.proto(), ActionResult: result, DigestFunction: functionNamed(action.Function),
		})
		return err
	})
}

func (g grpcBackend) readBlob(ctx context.Context, blob Digest, out io.Writer) error {
	return g.call(ctx, func(ctx context.Context) error {
		stream, err := bytestream.NewByteStreamClient(g.conn).Read(ctx, &bytestream.ReadRequest{ResourceName: g.resource("blobs", blob)})
		for err == nil {
			var chunk *bytestream.ReadResponse
			if chunk, err = stream.Recv(); err == nil {
				_, err = out.Write(chunk.Data)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

func (g grpcBackend) writeBlob(ctx context.Context, blob Digest, content io.ReaderAt) error {
	return g.call(ctx, func(ctx context.Context) error {
		stream, err := bytestream.NewByteStreamClient(g.conn).Write(ctx)
		if err != nil {
			return err
		}
		name := g.resource("uploads/"+uuid.NewString()+"/blobs", blob)
		for offset := int64(0); offset < blob.Size; offset += writeChunkSize {
			data := make([]byte, min(writeChunkSize, blob.Size-offset))
			if n, err := content.ReadAt(data, offset); n < len(data) {
				return err
			}
			last := offset+writeChunkSize >= blob.Size
			if stream.Send(&bytestream.WriteRequest{ResourceName: name, WriteOffset: offset, Data: data, FinishWrite: last}) != nil {
				break // the server has answered early: with a refusal, or because it has the blob
			}
			name = ""
		}
		response, err := stream.CloseAndRecv()
		if err == nil && response.CommittedSize != blob.Size {
			return fmt.Errorf("%w: the server kept %d of %d bytes", errRefused, response.CommittedSize, blob.Size)
		}
		return err
	})
}

func (g grpcBackend) hasBlobs(ctx context.Context, blobs []Digest) (bool, error) {
	for some := range slices.Chunk(blobs, digestsPerQuery) {
		request := &remote.FindMissingBlobsRequest{InstanceName: g.instance, DigestFunction: functionNamed(some[0].Function)}
		for _, blob := range some {
			request.BlobDigests = append(request.BlobDigests, blob.proto())
		}
		var response *remote.FindMissingBlobsResponse
		err := g.call(ctx, func(ctx context.Context) (err error) {
			response, err = remote.NewContentAddressableStorageClient(g.conn).FindMissingBlobs(ctx, request)
			return err
		})
		if err != nil || len(response.MissingBlobDigests) > 0 {
			return false, err
		}
	}
	return true, nil
}

func (g grpcBackend) capabilities(ctx context.Context) (*remote.CacheCapabilities, error) {
	var response *remote.ServerCapabilities
	err := g.call(ctx, func(ctx context.Context) (err error) {
		response, err = remote.NewCapabilitiesClient(g.conn).GetCapabilities(ctx, &remote.GetCapabilitiesRequest{InstanceName: g.instance})
		return err
	})
	if errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("%w: gRPC NOT_FOUND", errRefused) // it is the instance that is unknown, not an entry
	}
	return response.GetCacheCapabilities(), err
}

// resource names a blob. The API forbids naming a function that the hash's length tells.
func (g grpcBackend) resource(kind string, blob Digest) string {
	if blob.isBLAKE3() {
		kind += "/blake3"
	}
	return path.Join(g.instance, kind, blob.Hash, strconv.FormatInt(blob.Size, 10))
}
