package doctor

import (
	"cmp"
	"fmt"
	"strings"
)

// keyingFlags are those whose values can set one job's keys apart from another's.
const keyingFlags = "remote_instance_name remote_default_exec_properties host_platform platforms extra_execution_platforms " +
	"action_env host_action_env repo_env crosstool_top extra_toolchains cpu platform_suffix"

// checkHosts finds jobs that share a cache and its keys, but not their system's compiler and libraries.
func (e *examination) checkHosts() {
	sharers := map[string][]use{}
	for _, u := range e.uses {
		cache := cmp.Or(u.call.Cache, u.Options.Value("remote_cache"))
		if u.job == nil || u.job.Image == "" || !u.complete || cache == "" || u.Options.Value("remote_executor") != "" {
			continue
		}
		// Bazel puts the processor's architecture in the paths of outputs.
		key := fmt.Sprint(cache, u.job.OnArm)
		for flag := range strings.FieldsSeq(keyingFlags) {
			key += fmt.Sprintf("%q", u.Options.Values(flag))
		}
		for _, other := range sharers[key] {
			if other.job.Image != u.job.Image && (u.uploads() || other.uploads()) {
				e.add(u.place(), Finding{
					Kind: KindUnkeyedHost, Severity: Warning, topic: "images",
					Message: fmt.Sprintf("job %s on %s and job %s on %s share a cache, and nothing puts the image in the key, "+
						"so each may be served what the other's compiler and libraries built", other.job.Name, other.job.Image, u.job.Name, u.job.Image),
					Fix: "pass --remote_default_exec_properties=container-image=IMAGE in each job, or give each image its own cache",
				})
				break
			}
		}
		sharers[key] = append(sharers[key], u)
	}
}
