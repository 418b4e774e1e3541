// Package cacheserver starts Bazel caches on loopback for tests: nginx for HTTP, and a small
// in-process server for the Remote Execution API. Each stops when its test ends.
package cacheserver

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"gpushard/e2e/harness"
)

// NginxOptions changes an nginx cache. The zero value lets anyone read and write.
type NginxOptions struct {
	// User and Password, when set, are demanded of every request.
	User, Password string
	// MaxBodySize is in nginx's notation, such as "1m". Empty means no limit.
	MaxBodySize string
	// ReadOnly refuses uploads with 403.
	ReadOnly bool
	// TLS serves https, and demands a client certificate.
	TLS *Certificates
	// Directives are added to the location block.
	Directives string
	// Root is the folder to serve, so that two servers can share entries. Empty means a new one.
	Root string
}

// Nginx is a running HTTP cache.
type Nginx struct {
	URL string
	// Root holds the entries, as ac/HASH and cas/HASH.
	Root string
	// AccessLog has a line for each request.
	AccessLog string
}

const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log access.log;
  client_body_temp_path body; proxy_temp_path body; fastcgi_temp_path body; uwsgi_temp_path body; scgi_temp_path body;
  server {
    %s
    location / {
      root %s;
      dav_methods PUT;
      create_full_put_path on;
      %s
    }
  }
}
`

// StartNginx starts nginx as an HTTP cache.
func StartNginx(t testing.TB, options NginxOptions) Nginx {
	t.Helper()
	program, dir := harness.Tool(t, "nginx"), harness.Dir(t)
	// nginx cannot pick a free port itself. This one stays bound, so that no other test gets it.
	address := Refusing(t)
	cache := Nginx{URL: "http://" + address, Root: options.Root, AccessLog: filepath.Join(dir, "access.log")}
	if cache.Root == "" {
		cache.Root = harness.Dir(t)
	}
	server := "listen " + address + ";"
	if tls := options.TLS; tls != nil {
		cache.URL = "https://" + address
		server = fmt.Sprintf("listen %s ssl; ssl_certificate %s; ssl_certificate_key %s; ssl_client_certificate %s; ssl_verify_client on;",
			address, tls.Certificate, tls.Key, tls.Authority)
	}
	harness.WriteFiles(t, dir, map[string]string{
		"nginx.conf": fmt.Sprintf(nginxConfig, server, cache.Root, options.location()),
		"users":      options.User + ":{PLAIN}" + options.Password + "\n",
	})
	var output bytes.Buffer
	command := exec.Command(program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	command.Stderr = &output
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = command.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = command.Process.Kill()
		if <-exited; t.Failed() && output.Len() > 0 {
			t.Logf("nginx said:\n%s", &output)
		}
	})
	for {
		if _, err := os.Stat(filepath.Join(dir, "nginx.pid")); err == nil {
			return cache // it writes this once it listens
		}
		select {
		case <-exited:
			t.Fatal("nginx did not start")
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (o NginxOptions) location() string {
	directives := "client_max_body_size 0;"
	if o.MaxBodySize != "" {
		directives = "client_max_body_size " + o.MaxBodySize + ";"
	}
	if o.User != "" {
		directives += "auth_basic cache; auth_basic_user_file users;"
	}
	if o.ReadOnly {
		directives += "limit_except GET { deny all; }"
	}
	return directives + o.Directives
}

func listen(t testing.TB) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	return listener
}
