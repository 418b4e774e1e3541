package gpu

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/internal/base/environ"
)

func (s system) link(t *testing.T, path, target string) {
	t.Helper()
	wantError(t, os.MkdirAll(filepath.Dir(string(s)+path), 0o755), "")
	wantError(t, os.Symlink(target, string(s)+path), "")
}

// discover is Discover on a made-up system.
func (s system) discover(env environ.Env) Host { return s.discoverDevices(env).withROCm() }

func TestROCmIsSoughtOnlyWhenItIsNeeded(t *testing.T) {
	s := newSystem(t, 2)
	pool, err := SelectPool(s.discoverDevices(nil), nil, "", "")
	wantError(t, err, "")
	pool.Host.Pin(nil, pool.Devices)
	s.write(t, "/opt/rocm/core/.info/version", "10.0.0")
	same(t, "ROCm in the class", "10.0.0", pool.Class(nil).ROCm)
	same(t, "first folder", "/opt/rocm/core/lib", pool.Host.Libraries.ROCmFolders()[0])
}

func TestROCmVersion(t *testing.T) {
	const site = "/venv/lib/python3.12/site-packages/"
	classic := map[string]string{"/opt/rocm/.info/version": "6.4.1-83\n"}
	pip := map[string]string{
		"/venv/bin/python3": "", site + "_rocm_sdk_core/lib/libamdhip64.so.7": "", site + "_rocm_sdk_core/.info/version": "10.0.0",
		site + "rocm_sdk_core-10.0.0a20260801.dist-info/METADATA": "", site + "torch-2.11.0+rocm10.dist-info/METADATA": "", site + "torch/lib/libtorch.so": "",
	}
	type files = []map[string]string
	for name, test := range map[string]struct {
		files     files
		links     map[string]string
		env, want string
	}{
		"none":      {env: "PATH=/usr/bin"},
		"classic":   {files: files{classic}, want: "6.4.1-83"},
		"ROCM_PATH": {files: files{classic, {"/mine/.info/version": "7.2.0"}}, env: "ROCM_PATH=/mine", want: "7.2.0"},
		"TheRock": {
			files: files{{"/opt/rocm/core-10.0/.info/version": "10.0.0"}},
			links: map[string]string{"/opt/rocm/core": "core-10.0"}, want: "10.0.0",
		},
		"on PATH": {files: files{{"/mine/bin/hipconfig": "", "/mine/.info/version": "7.2.0"}}, env: "PATH=/bin:/mine/bin", want: "7.2.0"},
		"a distribution's": {
			files: files{{"/usr/lib64/libamdhip64.so.6.3.42134": ""}},
			links: map[string]string{"/usr/lib64/libamdhip64.so.6": "libamdhip64.so.6.3.42134"}, want: "HIP 6.3.42134",
		},
		"on the library path, which Bazel drops": {
			files: files{classic, {"/mine/lib/libamdhip64.so": "", "/mine/.info/version": "7.2.0"}},
			env:   "LD_LIBRARY_PATH=/other/lib:/mine/lib/", want: "6.4.1-83 and 7.2.0",
		},
		"linked into the library path": {
			files: files{{"/mine/lib/libamdhip64.so.7": "", "/mine/.info/version": "7.2.0"}},
			links: map[string]string{"/links/libamdhip64.so": "../mine/lib/libamdhip64.so.7"}, env: "LD_LIBRARY_PATH=/links", want: "7.2.0",
		},
		"pip":                    {files: files{pip}, env: "PATH=/venv/bin", want: "rocm_sdk_core 10.0.0a20260801"},
		"pip beside the host's":  {files: files{pip, classic}, env: "VIRTUAL_ENV=/venv", want: "6.4.1-83 and rocm_sdk_core 10.0.0a20260801"},
		"pip, but not activated": {files: files{pip}, env: "PATH=/usr/bin"},
		"pip under pyenv": {
			files: files{pip, {"/pyenv/shims/python3": ""}}, links: map[string]string{"/pyenv/versions/3.12": "../../venv"},
			env: "PATH=/pyenv/shims", want: "rocm_sdk_core 10.0.0a20260801",
		},
		"inside PyTorch": {files: files{{
			"/usr/bin/python3": "", "/usr/local/lib/python3.12/dist-packages/torch/lib/libamdhip64.so": "",
			"/usr/local/lib/python3.12/dist-packages/torch-2.8.0+rocm6.4.dist-info/METADATA": "",
		}}, env: "PATH=/usr/bin", want: "torch 2.8.0+rocm6.4"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSystem(t, 2)
			for _, group := range test.files {
				for path, content := range group {
					s.write(t, path, content)
				}
			}
			for path, target := range test.links {
				s.link(t, path, target)
			}
			pool, err := SelectPool(s.discover(strings.Fields(test.env)), nil, "", "")
			wantError(t, err, "")
			same(t, "ROCm in the class", test.want, pool.Class(nil).ROCm)
			same(t, "warned", test.want == "", pool.UnkeyedROCm() != "")
			wantError(t, pool.verify(s), "")
		})
	}
}

func TestVerifyNoticesAnUpgradeOfROCm(t *testing.T) {
	s := newSystem(t, 2)
	s.write(t, "/opt/rocm/core/.info/version", "10.0.0")
	pool, err := SelectPool(s.discover(nil), nil, "", "")
	wantError(t, err, "")
	s.write(t, "/opt/rocm/core/.info/version", "10.1.0")
	wantError(t, pool.verify(s), `was "10.0.0" and is now "10.1.0"`)
}
