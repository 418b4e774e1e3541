package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
)

// frameHeaderSize is a byte that marks compression and four that give the message's length.
const frameHeaderSize = 5

func (c *connection) callOnce(ctx context.Context, method string, request message) ([]byte, error) {
	var response []byte
	err := c.call(ctx, method, []message{request}, func(received []byte) error {
		response = received
		return nil
	})
	return response, err
}

// call makes a gRPC call over net/http's HTTP/2. It does not use grpc-go and the generated code,
// because this binary also wraps every test, and their initialisers add over 1 ms to each start.
// The tests' server does use them, which proves that the two agree.
func (c *connection) call(ctx context.Context, method string, requests []message, receive func([]byte) error) error {
	var body []byte
	for _, request := range requests {
		body = append(binary.BigEndian.AppendUint32(append(body, 0), uint32(len(request))), request...)
	}
	target := &url.URL{Scheme: "http", Host: net.JoinHostPort(c.endpoint.url.Hostname(), c.endpoint.port()), Path: "/" + method}
	if c.endpoint.usesTLS() {
		target.Scheme, target.Host = "https", c.endpoint.url.Host
	}
	request, err := c.newRequest(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("Te", "trailers")
	request.Header.Set("Accept-Encoding", "identity")
	response, err := c.send(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get("Grpc-Status") != "" {
		return c.statusError(response.Header) // an answer with no message
	}
	if err := httpError(http.MethodPost, response.StatusCode); err != nil {
		return err
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "application/grpc") {
		return errors.New("the answer is not gRPC")
	}
	if err := readFrames(response.Body, receive); err != nil {
		return err
	}
	return c.statusError(response.Trailer)
}

func readFrames(body io.Reader, receive func([]byte) error) error {
	for {
		var header [frameHeaderSize]byte
		if _, err := io.ReadFull(body, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		length := int64(binary.BigEndian.Uint32(header[1:]))
		if header[0] != 0 || length > MaxRecordSize+maxResultSize {
			return fmt.Errorf("%w: a gRPC message is compressed or too long", errCorrupt)
		}
		// Memory grows with what arrives, not with what the header claims.
		frame, err := io.ReadAll(io.LimitReader(body, length))
		if err != nil || int64(len(frame)) < length {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		if err := receive(frame); err != nil {
			return err
		}
	}
}

func (c *connection) statusError(trailer http.Header) error {
	code, detail := trailer.Get("Grpc-Status"), c.serverText(trailer.Get("Grpc-Message"))
	switch code {
	case "0":
		return nil
	case "":
		return errors.New("the gRPC answer has no status")
	case "3":
		return fmt.Errorf("%w: gRPC INVALID_ARGUMENT%s", errRefused, detail)
	case "5":
		return errNotFound
	case "7":
		return fmt.Errorf("%w: gRPC PERMISSION_DENIED%s", errDenied, detail)
	case "8":
		return fmt.Errorf("%w: gRPC RESOURCE_EXHAUSTED%s", errTooLarge, detail)
	case "9":
		return fmt.Errorf("%w: gRPC FAILED_PRECONDITION%s", errRefused, detail)
	case "12":
		return fmt.Errorf("%w: gRPC UNIMPLEMENTED%s", errRefused, detail)
	case "16":
		return fmt.Errorf("%w: gRPC UNAUTHENTICATED%s", errDenied, detail)
	}
	return fmt.Errorf("gRPC status %.3s%s", console.Printable(code), detail)
}

// serverText makes a server's message fit to print. Some quote the key that they refused.
func (c *connection) serverText(text string) string {
	if text == "" {
		return ""
	}
	if unescaped, err := url.PathUnescape(text); err == nil {
		text = unescaped
	}
	for _, values := range c.headers {
		for _, value := range values {
			for word := range strings.FieldsSeq(value) {
				if len(word) > 3 {
					text = strings.ReplaceAll(text, word, secret.Mask)
				}
			}
		}
	}
	return fmt.Sprintf(" (%.200s)", console.Printable(secret.Text(text)))
}
