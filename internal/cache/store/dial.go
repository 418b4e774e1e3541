package store

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"gpushard/internal/base/version"
)

// idleTimeout drops a connection before a firewall does so in silence, which a long build invites.
const idleTimeout = time.Minute

func userAgent() string { return "gpushard/" + version.Number }

// dial ignores HTTP_PROXY, as Bazel's cache clients do.
func (e Endpoint) dial(ctx context.Context) (net.Conn, error) {
	if e.socket != "" {
		return new(net.Dialer).DialContext(ctx, "unix", e.socket)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", e.hostPort())
}

func (e Endpoint) hostPort() string { return net.JoinHostPort(e.url.Hostname(), e.port()) }

// tlsConfig returns nil for a protocol without TLS.
func (e Endpoint) tlsConfig() (*tls.Config, error) {
	if !e.usesTLS() {
		return nil, nil
	}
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
