package result

// Invocation says how a run was started, so that a reader can repeat it. Every field is optional.
// Reports hide the secrets in these fields, so a front end gives them as they were typed.
type Invocation struct {
	// Command is the whole command line, as in ["gpushard", "bazel", "test", "//..."].
	Command []string `json:"command,omitempty"`
	// Configs are the build configurations that the command chose, such as Bazel's --config values.
	Configs []string `json:"configs,omitempty"`
	// Commit is the revision of the source tree.
	Commit string `json:"commit,omitempty"`
	// SettingsFile is the path of the gpushard.toml that was read.
	SettingsFile string `json:"settings_file,omitempty"`
	// Rerun is a command line that runs only the tests that failed.
	Rerun []string `json:"rerun,omitempty"`
}
