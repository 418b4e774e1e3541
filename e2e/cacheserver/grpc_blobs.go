package cacheserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/zeebo/blake3"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type storage struct {
	remote.UnimplementedContentAddressableStorageServer
	cache *GRPC
}

func (s storage) FindMissingBlobs(ctx context.Context, request *remote.FindMissingBlobsRequest) (*remote.FindMissingBlobsResponse, error) {
	missing := slices.DeleteFunc(request.BlobDigests, func(digest *remote.Digest) bool {
		_, ok := s.cache.blob(digest)
		return ok
	})
	return &remote.FindMissingBlobsResponse{MissingBlobDigests: missing}, s.cache.admit(ctx, request.InstanceName, false)
}

type byteStream struct {
	bytestream.UnimplementedByteStreamServer
	cache *GRPC
}

var resourceName = regexp.MustCompile(`^(?:(.+?)/)??(uploads/[0-9a-f-]{36}/)?blobs/(?:blake3/)?([0-9a-f]{64})/(\d+)$`)

func (s *byteStream) admit(ctx context.Context, resource string, writes bool) (*remote.Digest, error) {
	parts := resourceName.FindStringSubmatch(resource)
	if parts == nil || writes != (parts[2] != "") {
		return nil, status.Errorf(codes.InvalidArgument, "malformed resource name %q", resource)
	}
	size, _ := strconv.ParseInt(parts[4], 10, 64)
	return &remote.Digest{Hash: parts[3], SizeBytes: size}, s.cache.admit(ctx, parts[1], writes)
}

func (s *byteStream) Read(request *bytestream.ReadRequest, stream bytestream.ByteStream_ReadServer) error {
	digest, err := s.admit(stream.Context(), request.ResourceName, false)
	if err != nil {
		return err
	}
	data, ok := s.cache.blob(digest)
	if !ok {
		return status.Error(codes.NotFound, "no such blob")
	}
	for chunk := range slices.Chunk(data[min(request.ReadOffset, int64(len(data))):], 64<<10) {
		if err := stream.Send(&bytestream.ReadResponse{Data: chunk}); err != nil {
			return err
		}
	}
	return nil
}

func (s *byteStream) Write(stream bytestream.ByteStream_WriteServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	digest, err := s.admit(stream.Context(), request.ResourceName, true)
	if err != nil {
		return err
	}
	if limit := s.cache.options.MaxBlobSize; limit > 0 && digest.SizeBytes > limit {
		return status.Errorf(codes.InvalidArgument, "blob is over %d bytes", limit)
	}
	function := remote.DigestFunction_UNKNOWN
	if strings.Contains(request.ResourceName, "/blake3/") {
		function = remote.DigestFunction_BLAKE3
	}
	var data []byte
	for {
		if request.WriteOffset != int64(len(data)) {
			return status.Error(codes.InvalidArgument, "wrong offset")
		}
		if data = append(data, request.Data...); request.FinishWrite {
			break
		}
		if request, err = stream.Recv(); err != nil {
			return err
		}
	}
	if !s.cache.matches(function, digest, data) {
		return status.Error(codes.InvalidArgument, "the data does not match its digest")
	}
	s.cache.SetBlob(digest.Hash, data)
	return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: digest.SizeBytes})
}

func (c *GRPC) matches(function remote.DigestFunction_Value, digest *remote.Digest, data []byte) bool {
	function = cmp.Or(function, c.options.Functions[0])
	sum := sha256.Sum256(data)
	if function == remote.DigestFunction_BLAKE3 {
		sum = blake3.Sum256(data)
	}
	return slices.Contains(c.options.Functions, function) && fmt.Sprintf("%x", sum) == digest.GetHash() && int64(len(data)) == digest.GetSizeBytes()
}
