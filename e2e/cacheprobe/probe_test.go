// Package cacheprobe tests `gpushard cache probe` and the cache client against real servers.
package cacheprobe

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/cache/store"
)

const password = "hunter2-x7"

var blake3First = []remote.DigestFunction_Value{remote.DigestFunction_BLAKE3, remote.DigestFunction_SHA256}

// probe runs the command in a workspace of the given files, which is also the home folder.
func probe(t *testing.T, files map[string]string, args ...string) harness.Result {
	t.Helper()
	dir := harness.Dir(t)
	harness.WriteFiles(t, dir, map[string]string{"MODULE.bazel": ""})
	harness.WriteFiles(t, dir, files)
	env := harness.Env(t).With("HOME", dir).Without("NETRC", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG")
	got := harness.Run(t, dir, env, append([]string{"gpushard", "cache", "probe", "--upload-mib=4"}, args...)...)
	if strings.Contains(got.Stdout+got.Stderr, "hunter2") {
		t.Errorf("a secret was printed:\n%s%s", got.Stdout, got.Stderr)
	}
	return got
}

func TestProbeFindsTheFaultAndItsFix(t *testing.T) {
	t.Parallel()
	type nginx = cacheserver.NginxOptions
	type grpc = cacheserver.GRPCOptions
	startNginx := func(options nginx) string { return cacheserver.StartNginx(t, options).URL }
	startGRPC := func(options grpc) string { return cacheserver.StartGRPC(t, options).URL }
	tls := cacheserver.NewCertificates(t)
	open, guarded := startNginx(nginx{}), startNginx(nginx{User: "ci", Password: password})
	https, grpcs := startNginx(nginx{TLS: tls}), startGRPC(grpc{TLS: tls})
	keyed := startGRPC(grpc{Instance: "team/gpu", Headers: map[string]string{"x-api-key": password}})
	readOnly := startNginx(nginx{ReadOnly: true})
	plain, blake3Only := startGRPC(grpc{}), startGRPC(grpc{Functions: blake3First[:1]})
	socket := filepath.Join(harness.Dir(t), "socket")
	startGRPC(grpc{Socket: socket})
	key, instance := "--remote_header=x-api-key="+password, "--remote_instance_name=team/gpu"
	files := map[string]string{
		"helper":    "#!/bin/sh\n[ $1 = get ] && grep -q '\"uri\":\"https://127.0.0.1:' && echo '{\"headers\": {\"x-api-key\": [\"" + password + "\"]}}'\n",
		"blake3.rc": "startup --digest_function=blake3",
		"broken":    "#!/bin/sh\necho " + password + "; echo " + password + " >&2\n",
	}
	for _, test := range []struct {
		name       string
		args       []string
		fails, fix string
	}{
		{name: "directory", args: []string{filepath.Join(harness.Dir(t), "new")}},
		{name: "http", args: []string{open + "/some/prefix"}},
		{name: "password in the URL", args: []string{strings.Replace(guarded, "//", "//ci:"+password+"@", 1)}},
		{name: "https", args: append(tls.Flags(), https)},
		{name: "grpcs", args: append(tls.Flags(), grpcs)},
		{name: "no scheme is grpcs", args: append(tls.Flags(), strings.TrimPrefix(grpcs, "grpcs://"))},
		{name: "socket", args: []string{"unix://" + socket}},
		{name: "proxy", args: []string{"grpc://" + cacheserver.Refusing(t), "--remote_proxy=unix:" + socket}},
		{name: "header", args: []string{keyed, key, instance}},
		{name: "helper", args: []string{keyed, instance, "--credential_helper", "127.0.0.1=%workspace%/helper"}},
		{name: "uploads off", args: []string{readOnly, "--noremote_upload_local_results"}},
		{name: "blake3", args: []string{blake3Only, "--digest_function=blake3"}},
		{name: "blake3 by default", args: []string{startGRPC(grpc{Functions: blake3First}), "--digest_function=BLAKE3"}},
		{name: "compression", args: []string{startGRPC(grpc{Zstd: true}), "--remote_cache_compression"}},
		{"no sha256", []string{blake3Only}, "capabilities", "startup --digest_function=BLAKE3"},
		{"no blake3", []string{plain, "--digest_function=blake3"}, "capabilities", "--digest_function=SHA256"},
		{"no blake3 for the rc file", []string{plain, "--bazelrc=blake3.rc"}, "capabilities", "--digest_function=SHA256"},
		{"no compression", []string{plain, "--remote_cache_compression"}, "capabilities", "--noremote_cache_compression"},
		{"no capabilities", []string{startGRPC(grpc{NoCapabilities: true})}, "capabilities", "GetCapabilities"},
		{"no parent", []string{filepath.Join(harness.Dir(t), "a", "b")}, "reach", "mount"},
		{"a file", []string{"./helper"}, "reach", "directory"},
		{"refused", []string{"http://ci:" + password + "@" + cacheserver.Refusing(t)}, "reach", "start the server"},
		{"silent", []string{"grpc://" + cacheserver.Silent(t)}, "reach", "firewall"},
		{"not TLS", []string{strings.Replace(open, "http", "https", 1)}, "reach", "write http://"},
		{"not gRPC", []string{strings.Replace(open, "http", "grpc", 1)}, "reach", "speaks grpc"},
		{"unknown authority", []string{https}, "reach", "--tls_certificate"},
		{"no certificate", []string{https, tls.Flags()[0]}, "credentials", "--tls_client_certificate"},
		{"half a certificate", []string{grpcs, tls.Flags()[1]}, "credentials", "flag"},
		{"no password", []string{guarded}, "credentials", "netrc"},
		{"wrong key", []string{keyed, key + "-old", instance}, "credentials", "--remote_header"},
		{"broken helper", []string{keyed, "--credential_helper=%workspace%/broken"}, "credentials", "helper"},
		{"wrong instance", []string{keyed, key}, "read", "--remote_instance_name"},
		{"login page", []string{startNginx(nginx{Directives: "return 200 welcome;"})}, "read", "login page"},
		{"redirect", []string{startNginx(nginx{Directives: "return 302 " + open + ";"})}, "read", "redirect"},
		{"read-only http", []string{readOnly}, "write", "may write"},
		{"read-only grpc", []string{startGRPC(grpc{ReadOnly: true})}, "write", "may write"},
		{"drops uploads", []string{startNginx(nginx{Directives: "if ($request_method = PUT) { return 201; }"})}, "write", "storage"},
		{"nginx's default limit", []string{startNginx(nginx{MaxBodySize: "1m"})}, "size-limit", "client_max_body_size"},
		{"grpc limit", []string{startGRPC(grpc{MaxBlobSize: 2 << 20})}, "size-limit", "raise"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			got := probe(t, files, append(test.args, "--json")...).Want(t, min(len(test.fails), 1))
			var report store.Report
			if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil || len(report.Checks) != 7 {
				t.Fatalf("%v\n%s", err, got.Stdout)
			}
			for _, check := range report.Checks {
				failed := check.Status == store.Failed
				if failed != (check.Name == test.fails) || failed && !strings.Contains(check.Fix, test.fix) {
					t.Errorf("want only %q to fail, with %q in its fix:\n%s", test.fails, test.fix, got.Stdout)
				}
			}
			if test.fails == "size-limit" && report.LargestUpload != 1<<20 {
				t.Errorf("the largest upload is %d, want 1 MiB", report.LargestUpload)
			}
		})
	}
}

func TestProbeUsesNetrc(t *testing.T) {
	t.Parallel()
	cache := cacheserver.StartNginx(t, cacheserver.NginxOptions{User: "ci", Password: password})
	probe(t, map[string]string{".netrc": "machine 127.0.0.1 login ci password " + password}, cache.URL).Want(t, 0, "netrc", "none up to 4 MiB")
	probe(t, map[string]string{".netrc": "machine other login ci password " + password}, cache.URL).Want(t, 1, "authentication failed: HTTP 401", "sent no credentials", "fix: ")
}

func TestRCCredentialsGoOnlyToTheirCache(t *testing.T) {
	t.Parallel()
	options := cacheserver.GRPCOptions{Headers: map[string]string{"x-api-key": password}}
	ours, other := cacheserver.StartGRPC(t, options), cacheserver.StartGRPC(t, options)
	for _, section := range []string{"build", "build:ci"} {
		rc := map[string]string{".bazelrc": "build:ci --keep_going\n" + section + " --remote_cache=" + ours.URL + " --remote_header=x-api-key=" + password}
		probe(t, rc, ours.URL).Want(t, 0, "sent 1 header")
		probe(t, rc, "--config=ci").Want(t, 0, ours.URL)
		probe(t, rc, "--config=ci", other.URL).Want(t, 1, "sent no credentials")
	}
}

func TestProbeHeedsUploadsOff(t *testing.T) {
	t.Parallel()
	cache := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{})
	rc := map[string]string{".bazelrc": "build --remote_cache=" + cache.URL + " --noremote_upload_local_results"}
	probe(t, rc).Want(t, 0, "uploads are off")
	if blobs := cache.Blobs(); len(blobs) > 0 {
		t.Errorf("%d blobs were written", len(blobs))
	}
	probe(t, rc, "--remote_upload_local_results").Want(t, 0, "read back")
}

func TestProbeRefusesBadInput(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"ftp://127.0.0.1/x":                      "unknown scheme",
		"http://ci:" + password + "%@127.0.0.1/": "not a URL",
		"cache.invalid":                          "a host or a directory",
		"--config=nope":                          "--config=nope",
		"--upload-mib=0":                         "from 1 to",
		"--json":                                 "give its URL",
	} {
		probe(t, nil, args).Want(t, 2, want)
	}
}
