package store

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"

	"gpushard/internal/base/version"
)

// connection sends requests with an endpoint's credentials. HTTP and gRPC share it.
type connection struct {
	endpoint  Endpoint
	transport *http.Transport
	headers   http.Header
}

func connect(ctx context.Context, endpoint Endpoint) (*connection, error) {
	headers, err := endpoint.requestHeaders(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCredentials, err)
	}
	if headers.Get("User-Agent") == "" {
		headers.Set("User-Agent", "gpushard/"+version.Number)
	}
	// Like Bazel's cache clients, this ignores HTTP_PROXY.
	transport := &http.Transport{MaxIdleConnsPerHost: parallelRequests, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!endpoint.isGRPC())
	transport.Protocols.SetHTTP2(endpoint.isGRPC())
	transport.Protocols.SetUnencryptedHTTP2(endpoint.isGRPC())
	if endpoint.usesTLS() {
		if transport.TLSClientConfig, err = endpoint.tlsConfig(); err != nil {
			return nil, fmt.Errorf("%w: %w", errCredentials, err)
		}
	}
	if endpoint.socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", endpoint.socket)
		}
	}
	return &connection{endpoint, transport, headers}, nil
}

func (e Endpoint) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if e.authorities != "" {
		pem, err := os.ReadFile(e.authorities)
		if err != nil {
			return nil, fmt.Errorf("--tls_certificate: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls_certificate: %s holds no PEM certificate", e.authorities)
		}
	}
	if (e.certificate == "") != (e.key == "") {
		return nil, errors.New("--tls_client_certificate and --tls_client_key must be given together")
	}
	if e.certificate != "" {
		pair, err := tls.LoadX509KeyPair(e.certificate, e.key)
		if err != nil {
			return nil, fmt.Errorf("--tls_client_certificate and --tls_client_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (c *connection) newRequest(ctx context.Context, method string, target *url.URL, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, target.String(), body)
	if err != nil {
		return nil, errors.New("the address is not a valid URL") // err would quote the query
	}
	request.Header = c.headers.Clone()
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return request, nil
}

// send follows no redirect: Bazel does not, and the credentials are for this host alone.
func (c *connection) send(request *http.Request) (*http.Response, error) {
	return c.transport.RoundTrip(request)
}

func (c *connection) close() { c.transport.CloseIdleConnections() }
