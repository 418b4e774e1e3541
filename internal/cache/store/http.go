package store

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"
)

// maxIdleConnections serves one lookup for each job of a large build machine.
const maxIdleConnections = 128

// httpBackend speaks Bazel's HTTP cache protocol, in which instance names play no part.
type httpBackend struct {
	endpoint    Endpoint
	credentials *credentials
	// transport follows no redirect: Bazel does not, and the credentials are for this host alone.
	transport *http.Transport
}

func openHTTP(endpoint Endpoint, tlsConfig *tls.Config) httpBackend {
	return httpBackend{endpoint, newCredentials(endpoint), &http.Transport{
		TLSClientConfig: tlsConfig, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: idleTimeout,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return endpoint.dial(ctx) },
	}}
}

// httpCall is one request. body and read may be nil.
type httpCall struct {
	method, area string
	digest       Digest
	body         *io.SectionReader
	read         func(io.Reader) error
}

func (h httpBackend) getResult(ctx context.Context, action Digest) (result *remote.ActionResult, err error) {
	err = h.do(ctx, httpCall{method: http.MethodGet, area: "ac", digest: action, read: func(body io.Reader) (err error) {
		result, err = readResult(body)
		return err
	}})
	return result, err
}

func (h httpBackend) putResult(ctx context.Context, action Digest, result *remote.ActionResult) error {
	data, err := proto.Marshal(result)
	if err != nil {
		return err
	}
	body := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	return h.do(ctx, httpCall{method: http.MethodPut, area: "ac", digest: action, body: body})
}

func (h httpBackend) readBlob(ctx context.Context, blob Digest, out io.Writer) error {
	return h.do(ctx, httpCall{method: http.MethodGet, area: "cas", digest: blob, read: func(body io.Reader) error {
		_, err := io.Copy(out, body)
		return err
	}})
}

func (h httpBackend) writeBlob(ctx context.Context, blob Digest, content io.ReaderAt) error {
	return h.do(ctx, httpCall{method: http.MethodPut, area: "cas", digest: blob, body: io.NewSectionReader(content, 0, blob.Size)})
}

func (h httpBackend) hasBlobs(ctx context.Context, blobs []Digest) (bool, error) {
	for _, blob := range blobs {
		err := h.do(ctx, httpCall{method: http.MethodHead, area: "cas", digest: blob})
		if errors.Is(err, errRefused) || isAccessError(err) {
			// Bazel never sends HEAD, so a working cache need not allow it.
			err = h.do(ctx, httpCall{method: http.MethodGet, area: "cas", digest: blob})
		}
		if errors.Is(err, ErrNotFound) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

func (httpBackend) capabilities(context.Context) (*remote.CacheCapabilities, error) { return nil, nil }

func (h httpBackend) close() { h.transport.CloseIdleConnections() }

func (h httpBackend) do(ctx context.Context, call httpCall) error {
	return h.credentials.use(ctx, func(headers http.Header) error {
		request, err := h.newRequest(ctx, call, headers)
		if err != nil {
			return err
		}
		response, err := h.transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if err = httpError(call.method, response.StatusCode); err != nil || call.read == nil {
			_, _ = io.CopyN(io.Discard, response.Body, 4096) // a drained connection is used again
			return err
		}
		return call.read(response.Body)
	})
}

func (h httpBackend) newRequest(ctx context.Context, call httpCall, headers http.Header) (*http.Request, error) {
	target := h.endpoint.url.JoinPath(call.area, call.digest.Hash)
	target.User = nil
	request, err := http.NewRequestWithContext(ctx, call.method, target.String(), nil)
	if err != nil {
		return nil, errors.New("the address is not a valid URL") // err would quote the query
	}
	request.Header = headers.Clone()
	if host := headers.Get("Host"); host != "" {
		request.Host = host
	}
	if headers.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", userAgent())
	}
	if call.body != nil && call.body.Size() > 0 {
		request.ContentLength = call.body.Size()
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(call.body.Outer())), nil }
		request.Body, _ = request.GetBody()
	}
	// An empty key is not sent, but lets a PUT be retried when an idle connection proves closed.
	request.Header["Idempotency-Key"] = nil
	return request, nil
}

func httpError(method string, code int) error {
	status := fmt.Sprintf("HTTP %d %s", code, http.StatusText(code))
	isRead := method == http.MethodGet || method == http.MethodHead
	switch {
	case isRead && (code == http.StatusNotFound || code == http.StatusNoContent):
		return ErrNotFound
	case code/100 == 2:
		return nil
	case code == http.StatusUnauthorized:
		return fmt.Errorf("%w: %s", errUnauthenticated, status)
	case code == http.StatusForbidden:
		return fmt.Errorf("%w: %s", errDenied, status)
	case code == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: %s", errTooLarge, status)
	case code < 500 || code == http.StatusNotImplemented:
		return fmt.Errorf("%w: %s", errRefused, status)
	}
	return errors.New(status)
}
