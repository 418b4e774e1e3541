package doctor

import (
	"fmt"
	"slices"

	"gpushard/internal/cache/doctor/workflow"
)

const uploadFlag = "remote_upload_local_results"

func (u use) uploads() bool {
	upload, ok := u.Options.Last(uploadFlag)
	return !ok || upload.Bool() || !workflow.Known(upload.Value) || u.Options.Value("remote_executor") != ""
}

// checkUploads accepts any number of readers, as long as one job writes.
func (e *examination) checkUploads(u use) {
	if u.Options.Value("remote_cache") == "" || u.uploads() {
		return
	}
	writes := func(other use) bool {
		return other.job != nil && (!other.complete || other.hasRemote() && other.uploads())
	}
	if (u.job != nil || !e.Explicit()) && slices.ContainsFunc(e.uses, writes) {
		return
	}
	off, _ := u.Options.Last(uploadFlag)
	finding := Finding{
		Kind: KindNotUploaded, Severity: Warning, topic: uploadFlag,
		Message: "uploads are off, so what " + u.name + " builds is missed again next time",
		Fix:     "pass --" + uploadFlag + " in one trusted job, or run `gpushard cache setup --upload`",
		rcLines: override(off, "--"+uploadFlag),
	}
	for _, option := range u.Files.Options.All(uploadFlag) {
		if option.Bool() && option.Config != "" && !slices.Contains(u.Options, option) {
			finding.Fix = fmt.Sprintf("see that one trusted job passes --config=%s (%s)", option.Config, e.where(option))
			if u.job == nil {
				finding.Severity = Info
			}
		}
	}
	e.add(off, finding)
}
