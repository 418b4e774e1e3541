package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// httpStore speaks Bazel's HTTP cache protocol, in which instance names play no part.
type httpStore struct{ *connection }

func (s httpStore) getResult(ctx context.Context, action Digest) ([]byte, error) {
	return s.do(ctx, http.MethodGet, "ac", action, nil, maxResultSize)
}

func (s httpStore) putResult(ctx context.Context, action Digest, result []byte) error {
	_, err := s.do(ctx, http.MethodPut, "ac", action, result, 0)
	return err
}

func (s httpStore) getBlob(ctx context.Context, blob Digest) ([]byte, error) {
	return s.do(ctx, http.MethodGet, "cas", blob, nil, blob.Size)
}

func (s httpStore) putBlob(ctx context.Context, blob Digest, data []byte) error {
	_, err := s.do(ctx, http.MethodPut, "cas", blob, data, 0)
	return err
}

func (s httpStore) hasBlobs(ctx context.Context, blobs []Digest) (bool, error) {
	for _, blob := range blobs {
		_, err := s.do(ctx, http.MethodHead, "cas", blob, nil, 0)
		if errors.Is(err, errRefused) || errors.Is(err, errDenied) {
			// Bazel never sends HEAD, so a working cache need not allow it.
			_, err = s.do(ctx, http.MethodGet, "cas", blob, nil, 0)
		}
		if errors.Is(err, errNotFound) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// do makes one request, and reads up to limit bytes of the answer, or none if that is 0.
func (s httpStore) do(ctx context.Context, method, area string, digest Digest, body []byte, limit int64) ([]byte, error) {
	target := s.endpoint.url.JoinPath(area, digest.Hash)
	target.User = nil
	request, err := s.newRequest(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// An empty key is not sent, but lets a PUT be retried when an idle connection proves closed.
	request.Header["Idempotency-Key"] = nil
	response, err := s.send(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if err = httpError(method, response.StatusCode); err != nil || limit == 0 {
		_, _ = io.CopyN(io.Discard, response.Body, 4096) // a drained connection is used again
		return nil, err
	}
	return readAtMost(response.Body, limit)
}

func httpError(method string, code int) error {
	status := fmt.Sprintf("HTTP %d %s", code, http.StatusText(code))
	isRead := method == http.MethodGet || method == http.MethodHead
	switch {
	case isRead && (code == http.StatusNotFound || code == http.StatusNoContent):
		return errNotFound
	case code/100 == 2:
		return nil
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%w: %s", errDenied, status)
	case code == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: %s", errTooLarge, status)
	case code < 500 || code == http.StatusNotImplemented:
		return fmt.Errorf("%w: %s", errRefused, status)
	}
	return errors.New(status)
}
