package result

// The exit codes that gpushard gives of its own accord.
const (
	ExitFindings      = 1 // failures or findings
	ExitBadInput      = 2
	ExitTooNoisy      = 3 // bench could not tell
	ExitTimeout       = 124
	ExitOwnFailure    = 125 // gpushard could not run the command
	ExitCannotExecute = 126
	ExitNotFound      = 127
	ExitSignalBase    = 128 // plus the signal's number
)
