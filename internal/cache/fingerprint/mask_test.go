package fingerprint

import (
	"regexp"
	"strings"
	"testing"

	"gpushard/internal/format/execlog/logtest"
)

// starred stands a star for each hidden part.
func starred(text string) string {
	return regexp.MustCompile(`<hidden:\w{6}>`).ReplaceAllString(text, "*")
}

func TestVariables(t *testing.T) {
	for variable, want := range map[string]string{
		"PATH=/opt/Rocm 6/bin:/usr/bin":                       "/opt/Rocm 6/bin:/usr/bin",
		"XLA_FLAGS=--xla_a=true --xla_passes=scan-writer":     "--xla_a=true --xla_passes=scan-writer",
		"XLA_FLAGS=--auth_token=abc --password def":           "--auth_token=* --password *",
		"PYTHONPATH=https://me:hunter2@host/simple":           "*",
		"container-image=docker://rocm/dev:6.4":               "docker://rocm/dev:6.4",
		"LEVEL=2":                                             "2",
		"TARGETS=gfx90a,gfx942":                               "gfx90a,gfx942",
		"ROCM_PATH=/opt/rocm-6.4.1":                           "/opt/rocm-6.4.1",
		"OUT=/home/ci/0123456789abcdef0123456789abcdef/x":     "/home/ci/*/x",
		"JOB=build-1234":                                      "build-1234",
		"FLAVOR=chocolate":                                    "chocolate",
		"WHEN=2026-12-25T11:16:10Z":                           "2026-12-25T11:16:10Z",
		"BUILD_DATE=Fri Dec 25 11:16:10 UTC 2026":             "Fri Dec 25 11:16:10 UTC 2026",
		"ROCM=6.4.1-rc2":                                      "6.4.1-rc2",
		"GPU=gfx90a:xnack+":                                   "gfx90a:xnack+",
		"COPTS=-O2 -march=native -pthread":                    "-O2 -march=native -pthread",
		"GIT_COMMIT=75f37b9ae475f37b9ae475f37b9ae475f37b9ae4": "75f37b9ae475f37b9ae475f37b9ae475f37b9ae4",
		"SETTING=75f37b9ae475f37b9ae475f37b9ae475f37b9ae4":    "*",
		"SETTING=admin:letmein":                               "*",
		"SETTING=topsecret-1":                                 "*",
		"SETTING=xkqjzvbnmwpl":                                "*",
		"SETTING=4111111111111111":                            "*",
		"SETTING=123e4567-e89b-12d3-a456-426614174000":        "*",
		"TOKEN_VERSION=swordfish":                             "*",
		"API_TOKEN=1":                                         "*",
		"SETTING=hunter2":                                     "*",
		"SETTING=correct-horse-battery":                       "*",
		"SETTING=my dog has fleas":                            "*",
		"SETTING=/JalrXUtnFEMI/K7MDENG/bPxRfiCY":              "*",
		"SETTING=wjalr/K7mdeng+x":                             "*",
		"SETTING=https://hooks.example.com/T0/B0/x":           "*",
		"SETTING=user=me;pw=abc":                              "*",
		"SETTING=QUJD==":                                      "*",
	} {
		name, value, _ := strings.Cut(variable, "=")
		if got := starred(MaskValue(name, value)); got != want {
			t.Errorf("%s: got %q, want %q", variable, got, want)
		}
	}
}

func TestArguments(t *testing.T) {
	for args, want := range map[string]string{
		"gcc|-O2|-Wall|-std=c++17|-DLEVEL=2|-I/opt/x|-c|lib/a.cc|@a/b.o|//a:b":                         "gcc -O2 -Wall -std=c++17 -DLEVEL=2 -I/opt/x -c lib/a.cc @a/b.o //a:b",
		"-march=native|-DCHANNEL=nightly|-DLIB_VERSION=2.1.0b3|-Xclang|-Iinclude|--password|swordfish": "-march=native -DCHANNEL=nightly -DLIB_VERSION=2.1.0b3 -Xclang -Iinclude --password *",
		"-frandom-seed=bazel-out/k8/bin/A.o":                                                           "-frandom-seed=bazel-out/k8/bin/A.o",
		"hunter2|-phunter2|-DVALUE=hunter2|-DAPI_KEY=1|--password|abc|xyz":                             "* * -DVALUE=* -DAPI_KEY=* --password * xyz",
		"--remote_header=a=b|--url=https://me:pw@host/x|me:hunter2":                                    "--remote_header=* --url=* *",
		`-c|curl -H "Authorization: Bearer abc" -u me:pw > bazel-out/x`:                                `-c * -H * * * -u * > bazel-out/x`,
	} {
		build := fromSpawns(t, logtest.Spawn{Mnemonic: "M", Args: strings.Split(args, "|")})
		if got := starred(words(build, build.Actions[0].Args)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", args, got, want)
		}
	}
}

func FuzzMask(f *testing.F) {
	f.Add("NAME", `--a="b=c";`)
	f.Add("PATH", "/a:/b ")
	f.Fuzz(func(t *testing.T, name, value string) {
		if got := MaskValue(name, value+" hunter2"); strings.HasSuffix(got, "hunter2") && !isPublicName(name) {
			t.Errorf("got %q", got)
		}
	})
}
