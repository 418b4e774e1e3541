package result

import "time"

// Command is one runner that a script started. A test names its command by Number.
type Command struct {
	// Number counts from 1, in the order of starting.
	Number int `json:"number"`
	// Tool is "lit", "pytest", "ctest", "bazel" or "run".
	Tool  string    `json:"tool"`
	Args  []string  `json:"args"`
	Dir   string    `json:"dir,omitempty"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// PassedBefore says that --rerun-failed found nothing of it to run.
	PassedBefore bool `json:"passed_before,omitempty"`
	// Missed says why the runner could not be taken over. Its tests had no leases, and are not in the report.
	Missed string `json:"missed,omitempty"`
}
