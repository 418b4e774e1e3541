package store

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"syscall"
)

func reachFix(e Endpoint, err error) string {
	is := func(target any) bool { return errors.As(err, target) }
	switch {
	case e.directory != "":
		return "give the path of a directory on a working mount"
	case is(new(*net.DNSError)):
		return "check the host's name, and this machine's DNS"
	case errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT):
		return "start the server, or correct the port"
	case errors.Is(err, errTimeout):
		return "check the server's load, and any firewall on the way"
	case is(new(*tls.CertificateVerificationError)):
		return "use the host name on the server's certificate, and give its authority with --tls_certificate=FILE"
	case is(new(tls.RecordHeaderError)):
		return "the server does not use TLS: write " + strings.TrimSuffix(e.Protocol(), "s") + "://"
	case strings.HasPrefix(err.Error(), "HTTP 5"):
		return "the server, or the one behind its proxy, is failing: read its log"
	case e.usesTLS() && e.certificate == "":
		return "check that the server speaks " + e.Protocol() + "; it may want --tls_client_certificate and --tls_client_key"
	}
	return "check that the server speaks " + e.Protocol() + ", and not another of http, https, grpc and grpcs"
}

// wantsClientCertificate recognises TLS alerts, which have no public type, and nginx's 400.
func wantsClientCertificate(e Endpoint, err error) bool {
	if err == nil || !e.usesTLS() {
		return false
	}
	_, alert, _ := strings.Cut(err.Error(), "remote error: tls:")
	return strings.Contains(alert, "certificate") || strings.Contains(err.Error(), "HTTP 400")
}

func loadFix(err error) string {
	if errors.Is(err, errGoogle) {
		return "run 'gcloud auth application-default login', or give a valid key file with --google_credentials=FILE"
	}
	return "correct that flag or its file; to see what a helper says, run it with the argument get"
}

func credentialsFix(e Endpoint, err error) string {
	switch {
	case e.directory != "":
		return "give this user access to the directory"
	case wantsClientCertificate(e, err):
		return "give a certificate that the server trusts with --tls_client_certificate=FILE and --tls_client_key=FILE"
	case e.google.wanted() && errors.Is(err, errDenied):
		return "give this Google account access to the bucket or instance, and check --google_auth_scopes"
	}
	return "give valid credentials with --credential_helper, --remote_header=NAME=VALUE, --google_default_credentials or ~/.netrc"
}

func readFix(e Endpoint) string {
	if e.isGRPC() {
		return "check --remote_instance_name, and that this port serves the Remote Execution API"
	}
	return "give the URL under which the cache has ac/ and cas/; a redirect or a login page does not work for Bazel"
}

func writeFix(e Endpoint, err error) string {
	const ifIntended = "; if this machine is meant only to read, pass --noremote_upload_local_results"
	switch {
	case e.directory != "":
		return "make the directory writable for this user, and check its free space"
	case isAccessError(err):
		return "use credentials that may write" + ifIntended
	case !e.isGRPC() && functionNamed(e.digestFunction) == functionNamed(blake3Function):
		return "check that the server takes --digest_function=" + e.digestFunction + ", and that it allows uploads" + ifIntended
	case errors.Is(err, errCorrupt):
		return "check the server's storage, and that no proxy caches or rewrites its answers"
	case errors.Is(err, errRefused) && !e.isGRPC():
		return "allow PUT (nginx: dav_methods PUT; create_full_put_path on)" + ifIntended
	}
	return "read the server's log, and check its free space" + ifIntended
}
