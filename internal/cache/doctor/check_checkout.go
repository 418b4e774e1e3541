package doctor

import (
	"fmt"

	"gpushard/internal/base/console"
	"gpushard/internal/format/bazelrc"
)

func (e *examination) checkCheckouts() {
	for _, job := range e.jobs {
		for _, checkout := range job.Checkouts {
			finding := Finding{
				Kind: KindSlowCheckout, Severity: Warning, topic: "history",
				Message: fmt.Sprintf("job %s fetches the whole history with `%s`", job.Name, checkout.How),
				Fix:     "pass --depth=1, or --filter=blob:none if the job needs the commits",
			}
			if checkout.How == "fetch-depth: 0" {
				finding.Fix = "remove the line, or add `filter: blob:none` if the job needs the commits"
			}
			if !checkout.Foreign {
				if history, tip := e.git.sizes(); tip > 0 {
					finding.Message += fmt.Sprintf(": %s in this clone, for a tip of %s", console.Size(history), console.Size(tip))
				}
			}
			e.add(bazelrc.Option{File: checkout.File, Line: checkout.Line}, finding)
		}
	}
}
