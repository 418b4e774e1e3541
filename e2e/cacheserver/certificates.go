package cacheserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"path/filepath"
	"testing"
	"time"

	"gpushard/e2e/harness"
)

// Certificates names PEM files: an authority, and a certificate from it that suits both a server
// on 127.0.0.1 and its client.
type Certificates struct{ Authority, Certificate, Key string }

// Flags returns the Bazel flags with which a client uses them.
func (c *Certificates) Flags() []string {
	return []string{"--tls_certificate=" + c.Authority, "--tls_client_certificate=" + c.Certificate, "--tls_client_key=" + c.Key}
}

// NewCertificates makes a new authority and certificate.
func NewCertificates(t testing.TB) *Certificates {
	t.Helper()
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test peer"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	authorityKey, authorityErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	leafKey, leafErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if authorityErr != nil || leafErr != nil {
		t.Fatal(authorityErr, leafErr)
	}
	dir := harness.Dir(t)
	write := func(name, kind string, der []byte, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		harness.WriteFiles(t, dir, map[string]string{name: string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))})
		return filepath.Join(dir, name)
	}
	issue := func(name string, subject *x509.Certificate, key *ecdsa.PrivateKey) string {
		subject.NotBefore, subject.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, subject, authority, key.Public(), authorityKey)
		return write(name, "CERTIFICATE", der, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(leafKey)
	return &Certificates{issue("ca.crt", authority, authorityKey), issue("peer.crt", leaf, leafKey), write("peer.key", "PRIVATE KEY", keyDER, err)}
}

func (c *Certificates) serverConfig(t testing.TB) *tls.Config {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(c.Certificate, c.Key)
	if err != nil {
		t.Fatal(err)
	}
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM([]byte(harness.ReadFile(t, c.Authority)))
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert}
}
