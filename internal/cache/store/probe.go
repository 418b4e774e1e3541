package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// Status is the outcome of one check of a probe.
type Status string

// The outcomes. Only Failed makes a probe fail.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Finding is one check of a probe. It holds no secret.
type Finding struct {
	Name    string `json:"name"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Report is what a probe found.
type Report struct {
	FormatVersion int    `json:"format_version"`
	Cache         string `json:"cache"`
	Protocol      string `json:"protocol"`
	OK            bool   `json:"ok"`
	// Checks always holds reach, credentials, read, write, size-limit, latency and capabilities, in that order.
	Checks []Finding `json:"checks"`
	// LatencyMS is the median time of a lookup.
	LatencyMS float64 `json:"latency_ms,omitempty"`
	// LargestUpload is the size in bytes of the largest blob that the server took.
	LargestUpload int64 `json:"largest_upload_bytes,omitempty"`
}

const (
	latencySamples = 5
	slowLookup     = 100 * time.Millisecond
	uploadPatience = 30 * time.Second
	smallestUpload = 64 << 10
)

type prober struct {
	endpoint Endpoint
	client   *Client
	// key is new, so that it is absent at first and no other probe writes it.
	key    Key
	report Report
}

// Probe checks that Bazel could use a cache. It uploads a few small entries and blobs of up to
// maxUpload bytes, unless the endpoint is read-only.
func Probe(ctx context.Context, endpoint Endpoint, maxUpload int64) Report {
	p := &prober{endpoint: endpoint, client: NewClient(endpoint), key: Key{"gpushard-probe-v1", uuid.NewString()}}
	defer p.client.Close()
	p.report = Report{FormatVersion: result.FormatVersion, Cache: endpoint.String(), Protocol: endpoint.Protocol(), OK: true}
	for _, name := range []string{"reach", "credentials", "read", "write", "size-limit", "latency", "capabilities"} {
		p.report.Checks = append(p.report.Checks, Finding{Name: name, Status: Skipped, Message: "not tried"})
	}
	if !endpoint.isGRPC() && functionNamed(endpoint.digestFunction) == functionNamed(blake3Function) {
		p.client.knownFunctions.Store(&[]string{blake3Function}) // with no capabilities to ask, only an upload shows a refusal
	}
	if p.checkAccess(ctx) {
		p.checkCapabilities(ctx)
		p.checkLatency(ctx)
		if p.checkWrite(ctx) {
			p.checkSizeLimit(ctx, maxUpload)
		}
	}
	return p.report
}

func (p *prober) set(name string, status Status, message, fix string) {
	i := slices.IndexFunc(p.report.Checks, func(check Finding) bool { return check.Name == name })
	p.report.Checks[i] = Finding{name, status, console.Printable(message), fix}
	p.report.OK = p.report.OK && status != Failed
}

// lookUp returns nil when the cache rightly says that it has no entry for the new key.
func (p *prober) lookUp(ctx context.Context) error {
	err := within(ctx, Patience, func(ctx context.Context) error { return p.client.Get(ctx, p.key, 0, io.Discard) })
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err == nil {
		return fmt.Errorf("%w: it answers for a key that nobody wrote", errCorrupt)
	}
	return err
}

// checkAccess tells reach, credentials and read apart by how one lookup fails.
func (p *prober) checkAccess(ctx context.Context) bool {
	if err := within(ctx, helperPatience, p.loadCredentials); err != nil {
		p.set("credentials", Failed, err.Error(), loadFix(err))
		return false
	}
	if directory := p.endpoint.directory; directory != "" {
		if _, err := os.Stat(filepath.Dir(directory)); err != nil {
			p.set("reach", Failed, err.Error(), "check the path and its mount, or create the directory")
			return false
		}
	}
	err := p.lookUp(ctx)
	denied := isAccessError(err) || wantsClientCertificate(p.endpoint, err)
	if err != nil && !denied && !errors.Is(err, errRefused) && !errors.Is(err, errCorrupt) {
		p.set("reach", Failed, err.Error(), reachFix(p.endpoint, err))
		return false
	}
	p.set("reach", OK, "it answers", "")
	if denied {
		p.set("credentials", Failed, fmt.Sprintf("%v; sent %s", err, p.endpoint.credentialsUsed()), credentialsFix(p.endpoint, err))
		return false
	}
	p.set("credentials", OK, "sent "+p.endpoint.credentialsUsed(), "")
	if err != nil {
		p.set("read", Failed, err.Error(), readFix(p.endpoint))
		return false
	}
	p.set("read", OK, "lookups work", "")
	return true
}

// loadCredentials gives a helper or a token server its own time, which is longer than a lookup's.
func (p *prober) loadCredentials(ctx context.Context) (err error) {
	switch backend := p.client.backend.(type) {
	case httpBackend:
		_, err = backend.credentials.current(ctx)
	case grpcBackend:
		_, err = backend.credentials.current(ctx)
	}
	return cmp.Or(p.client.openErr, err)
}

func (p *prober) checkLatency(ctx context.Context) {
	var times []time.Duration
	for began := time.Now(); len(times) < latencySamples && time.Since(began) < time.Second; {
		start := time.Now()
		if err := p.lookUp(ctx); err != nil {
			p.set("latency", Failed, "a repeated lookup failed: "+err.Error(), "check the server's load and rate limits")
			return
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	median := times[len(times)/2]
	p.report.LatencyMS = float64(median) / float64(time.Millisecond)
	message := fmt.Sprintf("%.2f ms for a lookup (median of %d)", p.report.LatencyMS, len(times))
	if median > slowLookup {
		p.set("latency", Warning, message, "every action pays this: use a nearer cache, or add --disk_cache in front of it")
		return
	}
	p.set("latency", OK, message, "")
}

func (p *prober) checkWrite(ctx context.Context) bool {
	if p.endpoint.ReadOnly {
		p.set("write", Skipped, "uploads are off", "")
		return false
	}
	if err := p.roundTrip(ctx, "first"); err != nil {
		p.set("write", Failed, err.Error(), writeFix(p.endpoint, err))
		return false
	}
	if err := p.roundTrip(ctx, "second"); err != nil {
		p.set("write", Warning, "an entry cannot be replaced: "+err.Error(),
			"let writers overwrite action entries, or gpushard's fingerprints and timings will go stale")
		return true
	}
	p.set("write", OK, "an entry was written, replaced and read back", "")
	return true
}

func (p *prober) roundTrip(ctx context.Context, content string) error {
	data := []byte("gpushard cache probe: " + content)
	var got bytes.Buffer
	err := within(ctx, Patience, func(ctx context.Context) error {
		if err := p.client.Put(ctx, p.key, bytes.NewReader(data), int64(len(data))); err != nil {
			return err
		}
		return p.client.Get(ctx, p.key, smallestUpload, &got)
	})
	if errors.Is(err, ErrNotFound) || err == nil && !bytes.Equal(got.Bytes(), data) {
		return fmt.Errorf("%w: the upload was accepted but not kept", errCorrupt)
	}
	return err
}

// checkSizeLimit uploads blobs that grow fourfold. They are the same in every probe, so that
// probes do not fill the cache, and random, so that compression cannot hide a limit.
func (p *prober) checkSizeLimit(ctx context.Context, maxUpload int64) {
	if p.endpoint.directory != "" {
		p.set("size-limit", OK, "a directory sets none", "")
		return
	}
	sizes := []int64{maxUpload}
	for size := maxUpload / 4; size >= smallestUpload; size /= 4 {
		sizes = append(sizes, size)
	}
	data := make([]byte, maxUpload)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	for _, size := range slices.Backward(sizes) {
		err := within(ctx, uploadPatience, func(ctx context.Context) error {
			_, err := p.client.WriteBlob(ctx, bytes.NewReader(data), size)
			return err
		})
		if err == nil {
			p.report.LargestUpload = size
			continue
		}
		message := fmt.Sprintf("an upload of %s failed: %v", console.Size(uint64(size)), err)
		if p.report.LargestUpload > 0 {
			message += "; " + console.Size(uint64(p.report.LargestUpload)) + " works"
		}
		if errors.Is(err, errTimeout) {
			p.set("size-limit", Warning, message, "the link is slow: raise Bazel's --remote_timeout, or upload from nearer the cache")
		} else {
			p.set("size-limit", Failed, message, "raise the size limit of the server and of any proxy before it (nginx: client_max_body_size 0)")
		}
		return
	}
	p.set("size-limit", OK, "none up to "+console.Size(uint64(maxUpload)), "")
}
