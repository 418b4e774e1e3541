package cacheserver

import (
	"context"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/bazelbuild/remote-apis/build/bazel/semver"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// GRPCOptions changes a gRPC cache. The zero value lets anyone read and write.
type GRPCOptions struct {
	// Instance is the only instance name that is served.
	Instance string
	// Headers are demanded of every call. Names are in lower case.
	Headers map[string]string
	// Authorize, if set, is asked about the Authorization header of every call.
	Authorize func(header string) bool
	// Functions are the digest functions that are served: SHA256, BLAKE3 or both. Nil means SHA256.
	// The first is assumed wherever a request names none, as NativeLink does.
	Functions []remote.DigestFunction_Value
	// Zstd is advertised, though not served.
	Zstd bool
	// NoCapabilities leaves that service out.
	NoCapabilities bool
	// MaxBlobSize is in bytes, and 0 means no limit.
	MaxBlobSize int64
	// ReadOnly refuses uploads with PERMISSION_DENIED.
	ReadOnly bool
	// TLS serves grpcs, and demands a client certificate.
	TLS *Certificates
	// Socket, if set, is the path of a Unix socket to serve on as well.
	Socket string
}

// GRPC is a running Remote Execution API cache, held in memory. It is strict: it takes only blobs
// that match their digest, and only entries whose action, command and outputs it has.
type GRPC struct {
	URL     string
	options GRPCOptions

	mu      sync.Mutex
	blobs   map[string][]byte
	results map[string]*remote.ActionResult
}

// StartGRPC starts a gRPC cache.
func StartGRPC(t testing.TB, options GRPCOptions) *GRPC {
	t.Helper()
	listener := listen(t)
	if options.Functions == nil {
		options.Functions = []remote.DigestFunction_Value{remote.DigestFunction_SHA256}
	}
	cache := &GRPC{
		URL: "grpc://" + listener.Addr().String(), options: options,
		blobs: map[string][]byte{}, results: map[string]*remote.ActionResult{},
	}
	var serverOptions []grpc.ServerOption
	if options.TLS != nil {
		cache.URL = "grpcs://" + listener.Addr().String()
		serverOptions = append(serverOptions, grpc.Creds(credentials.NewTLS(options.TLS.serverConfig(t))))
	}
	server := grpc.NewServer(serverOptions...)
	if !options.NoCapabilities {
		remote.RegisterCapabilitiesServer(server, capabilities{cache: cache})
	}
	remote.RegisterActionCacheServer(server, actionCache{cache: cache})
	remote.RegisterContentAddressableStorageServer(server, storage{cache: cache})
	bytestream.RegisterByteStreamServer(server, &byteStream{cache: cache})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	if options.Socket != "" {
		socket, err := net.Listen("unix", options.Socket)
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = server.Serve(socket) }()
	}
	return cache
}

// Blobs returns every stored blob by its hash.
func (c *GRPC) Blobs() map[string][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.blobs)
}

// Actions returns the hash of every action that has an entry.
func (c *GRPC) Actions() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.results))
}

// EvictBlobs drops every blob, and keeps the entries that name them.
func (c *GRPC) EvictBlobs() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.blobs)
}

// EvictAction drops one entry.
func (c *GRPC) EvictAction(hash string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.results, hash)
}

// SetBlob stores data under a hash unchecked, which is how a test corrupts the cache.
func (c *GRPC) SetBlob(hash string, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blobs[hash] = data
}

func (c *GRPC) blob(digest *remote.Digest) ([]byte, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	data, ok := c.blobs[digest.GetHash()]
	return data, ok || digest.GetSizeBytes() == 0
}

func (c *GRPC) admit(ctx context.Context, instance string, writes bool) error {
	for name, want := range c.options.Headers {
		if got := metadata.ValueFromIncomingContext(ctx, name); !slices.Contains(got, want) {
			return status.Errorf(codes.Unauthenticated, "bad key %v", got) // real servers quote it too
		}
	}
	if authorize := c.options.Authorize; authorize != nil && !authorize(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")) {
		return status.Error(codes.Unauthenticated, "bad token")
	}
	if instance != c.options.Instance {
		return status.Errorf(codes.InvalidArgument, "unknown instance name %q", instance)
	}
	if writes && c.options.ReadOnly {
		return status.Error(codes.PermissionDenied, "read-only")
	}
	return nil
}

type capabilities struct {
	remote.UnimplementedCapabilitiesServer
	cache *GRPC
}

func (s capabilities) GetCapabilities(ctx context.Context, request *remote.GetCapabilitiesRequest) (*remote.ServerCapabilities, error) {
	var compressors []remote.Compressor_Value
	if s.cache.options.Zstd {
		compressors = append(compressors, remote.Compressor_ZSTD)
	}
	return &remote.ServerCapabilities{
		CacheCapabilities: &remote.CacheCapabilities{
			DigestFunctions:               s.cache.options.Functions,
			SupportedCompressors:          compressors,
			ActionCacheUpdateCapabilities: &remote.ActionCacheUpdateCapabilities{UpdateEnabled: !s.cache.options.ReadOnly},
			SymlinkAbsolutePathStrategy:   remote.SymlinkAbsolutePathStrategy_ALLOWED,
		},
		LowApiVersion: &semver.SemVer{Major: 2}, HighApiVersion: &semver.SemVer{Major: 2, Minor: 3},
	}, s.cache.admit(ctx, request.InstanceName, false)
}

type actionCache struct {
	remote.UnimplementedActionCacheServer
	cache *GRPC
}

func (s actionCache) GetActionResult(ctx context.Context, request *remote.GetActionResultRequest) (*remote.ActionResult, error) {
	if err := s.cache.admit(ctx, request.InstanceName, false); err != nil {
		return nil, err
	}
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	if result, ok := s.cache.results[request.ActionDigest.GetHash()]; ok {
		return result, nil
	}
	return nil, status.Error(codes.NotFound, "no such action")
}

func (s actionCache) UpdateActionResult(ctx context.Context, request *remote.UpdateActionResultRequest) (*remote.ActionResult, error) {
	if err := s.cache.admit(ctx, request.InstanceName, true); err != nil {
		return nil, err
	}
	encoded, _ := s.cache.blob(request.ActionDigest)
	if !s.cache.matches(request.DigestFunction, request.ActionDigest, encoded) {
		return nil, status.Error(codes.FailedPrecondition, "the action is missing under this digest function")
	}
	var action remote.Action
	var command remote.Command
	if !s.holds(request.ActionDigest, &action) || !s.holds(action.CommandDigest, &command) || len(command.Arguments) == 0 {
		return nil, status.Error(codes.FailedPrecondition, "the action or its command is missing or malformed")
	}
	for _, file := range request.ActionResult.GetOutputFiles() {
		if _, ok := s.cache.blob(file.Digest); !ok || file.Path == "" || file.Digest == nil {
			return nil, status.Errorf(codes.FailedPrecondition, "output %q is missing", file.Path)
		}
	}
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.results[request.ActionDigest.GetHash()] = request.ActionResult
	return request.ActionResult, nil
}

func (s actionCache) holds(digest *remote.Digest, message proto.Message) bool {
	data, ok := s.cache.blob(digest)
	return ok && proto.Unmarshal(data, message) == nil
}
