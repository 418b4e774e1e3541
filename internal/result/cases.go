package result

// Cases counts the cases that a test's framework reported, such as googletest's or pytest's.
type Cases struct {
	Total    int `json:"total"`
	Failures int `json:"failures"`
	Skipped  int `json:"skipped"`
	// Failing holds the first cases that failed. Failures says how many there are in all.
	Failing []FailingCase `json:"failing,omitempty"`
	// Damaged marks a test that did not fail, though its XML is damaged or fails it as a whole.
	Damaged bool `json:"damaged,omitempty"`
}

// FailingCase is one case that failed.
type FailingCase struct {
	// Name is the class and the case, as in "GemmTest.Large".
	Name string `json:"name"`
	// Message is the start of what the framework said, on one line.
	Message string `json:"message,omitempty"`
}

// AllSkipped reports whether there were cases and none of them ran. It accepts nil.
func (c *Cases) AllSkipped() bool { return c != nil && c.Total > 0 && c.Skipped == c.Total }
