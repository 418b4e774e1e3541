package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
)

// checkCapabilities fails where Bazel refuses a gRPC server before it builds anything.
func (p *prober) checkCapabilities(ctx context.Context) {
	const name = "capabilities"
	if !p.endpoint.isGRPC() {
		p.set(name, Skipped, "only gRPC has them", "")
		return
	}
	var offered *remote.CacheCapabilities
	err := within(ctx, Patience, func(ctx context.Context) (err error) {
		offered, err = p.client.backend.capabilities(ctx)
		return err
	})
	if err != nil {
		p.set(name, Failed, err.Error(), "Bazel asks for them first: let the server, and any proxy before it, serve GetCapabilities")
		return
	}
	var functions []string
	for _, function := range offered.GetDigestFunctions() {
		functions = append(functions, function.String())
	}
	has := "digests: " + cmp.Or(strings.Join(functions, ", "), "none")
	compresses := slices.Contains(offered.GetSupportedCompressors(), remote.Compressor_ZSTD)
	if compresses {
		has += "; compression: zstd"
	}
	switch {
	case !slices.Contains(offered.GetDigestFunctions(), functionNamed(p.endpoint.digestFunction)):
		wanted := cmp.Or(p.endpoint.digestFunction, sha256Function)
		fix := "enable " + wanted + " on the server"
		if len(functions) > 0 {
			fix += ", or add 'startup --digest_function=" + functions[0] + "' to .bazelrc"
		}
		p.set(name, Failed, fmt.Sprintf("Bazel uses the digest function %s, which the server lacks (%s)", wanted, has), fix)
	case p.endpoint.compression && !compresses:
		p.set(name, Failed, "--remote_cache_compression is set, but the server has no zstd compression",
			"pass --noremote_cache_compression, or enable zstd on the server")
	case !p.endpoint.ReadOnly && !offered.GetActionCacheUpdateCapabilities().GetUpdateEnabled():
		p.set(name, Warning, "the server says that it takes no action results from this account",
			"use credentials that may write, or pass --noremote_upload_local_results")
	default:
		p.set(name, OK, has, "")
	}
}
