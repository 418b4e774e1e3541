package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strings"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/zeebo/blake3"
)

// The functions with which gpushard can make and check digests.
const (
	sha256Function = "SHA256"
	blake3Function = "BLAKE3"
)

// Digest names an action or a blob.
type Digest struct {
	Hash string
	Size int64
	// Function is the hash function as Bazel names it, such as "BLAKE3". Empty means SHA-256.
	Function string
}

// functionNamed takes Bazel's spellings, such as "SHA-256" and "blake3". An unknown name gives UNKNOWN.
func functionNamed(name string) remote.DigestFunction_Value {
	if name == "" {
		return remote.DigestFunction_SHA256
	}
	return remote.DigestFunction_Value(remote.DigestFunction_Value_value[strings.ToUpper(strings.ReplaceAll(name, "-", ""))])
}

func newHash(function string) hash.Hash {
	if functionNamed(function) == remote.DigestFunction_BLAKE3 {
		return blake3.New()
	}
	return sha256.New()
}

func digestOf(function string, data []byte) Digest {
	sum := newHash(function)
	sum.Write(data)
	return Digest{hex.EncodeToString(sum.Sum(nil)), int64(len(data)), function}
}

func digestFromProto(function string, digest *remote.Digest) Digest {
	return Digest{digest.GetHash(), digest.GetSizeBytes(), function}
}

func (d Digest) proto() *remote.Digest { return &remote.Digest{Hash: d.Hash, SizeBytes: d.Size} }

// valid guards paths and URLs, since digests come from logs and from the cache.
func (d Digest) valid() bool {
	return d.Size >= 0 && len(d.Hash) >= 32 && len(d.Hash) <= 128 && strings.Trim(d.Hash, "0123456789abcdef") == ""
}

// isBLAKE3 picks out the one function of Bazel's that the length of a hash does not tell.
func (d Digest) isBLAKE3() bool { return functionNamed(d.Function) == remote.DigestFunction_BLAKE3 }

// checkedWriter passes a blob on, and refuses bytes past the size in its digest.
type checkedWriter struct {
	out     io.Writer
	want    Digest
	sum     hash.Hash
	written int64
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	if w.written += int64(len(data)); w.written > w.want.Size {
		return 0, fmt.Errorf("%w: longer than %d bytes", errCorrupt, w.want.Size)
	}
	w.sum.Write(data)
	return w.out.Write(data)
}

func (w *checkedWriter) check() error {
	if w.written != w.want.Size || hex.EncodeToString(w.sum.Sum(nil)) != w.want.Hash {
		return fmt.Errorf("%w: its content does not match its digest", errCorrupt)
	}
	return nil
}
