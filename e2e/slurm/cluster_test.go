// Package slurm_test runs examples/slurm under a real slurmctld and slurmd, on the simulated AMD host.
package slurm_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

var nodes = []string{"node1", "node2"}

// cluster lives in PID and network namespaces of its own, so it can reach nothing and leave nothing.
type cluster struct {
	host *amdhost.Host
	env  environ.Env
	// enter starts the command line of a program that runs on the cluster's login node.
	enter []string
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{host: amdhost.Start(t, amdhost.TwoHives())}
	dir, testdata := harness.Dir(t), filepath.Join(harness.Root(t), "e2e/slurm/testdata")
	c.env = slices.DeleteFunc(harness.LitEnv(t).Without("GPUSHARD_LEASE_DIR"), func(entry string) bool {
		return strings.HasPrefix(entry, "SLURM") || strings.HasPrefix(entry, "SBATCH_")
	})
	for _, tool := range []string{"slurmctld", "slurmd", "sbatch", "ip"} {
		c.env = c.env.With("PATH", c.env.Get("PATH")+":"+filepath.Dir(harness.Tool(t, tool)))
	}
	c.env = c.env.With("SLURM_CONF", filepath.Join(dir, "slurm.conf"))
	for _, name := range []string{"slurm.conf", "gres.conf"} {
		harness.WriteFiles(t, dir, map[string]string{name: strings.ReplaceAll(harness.ReadFile(t, filepath.Join(testdata, name)), "@DIR@", dir)})
	}

	argv := []string{"unshare", "--map-root-user", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if probe := c.host.Run(t, dir, c.env, append(argv, "true")...); probe.Code != 0 {
		harness.Missing(t, fmt.Sprintf("the right to make user, network and PID namespaces (%s)", strings.TrimSpace(probe.Stderr)))
	}
	argv = slices.Concat(argv, []string{"bash", filepath.Join(testdata, "cluster.sh")}, nodes)
	t.Cleanup(func() {
		if t.Failed() {
			logFiles(t, filepath.Join(dir, "*.log"))
		}
	})
	pid := fmt.Sprint(harness.Hold(t, harness.Command(t, dir, c.env, c.host.Argv(dir, argv...)...)))
	c.enter = []string{
		"nsenter", "--target", pid, "--user", "--preserve-credentials", "--mount", "--net", "--uts", "--pid=/proc/" + pid + "/ns/pid_for_children",
		"unshare", "--map-user=65534", "--map-group=65534",
	}
	waitFor(t, "the nodes to register", func() bool {
		return strings.Count(c.run(t, dir, "sinfo", "--Node", "--noheader", "--format=%T").Stdout, "idle\n") == len(nodes)
	})
	return c
}

func (c *cluster) run(t *testing.T, dir string, argv ...string) harness.Result {
	t.Helper()
	return harness.Run(t, dir, c.env, slices.Concat(c.enter, []string{"env", "--chdir", dir, "--"}, argv)...)
}

// finish waits for a batch job to end, and returns its exit code and log.
func (c *cluster) finish(t *testing.T, job, log string) (ended harness.Result) {
	t.Helper()
	waitFor(t, "job "+job+" to end", func() bool {
		shown := c.run(t, "/", "squeue", "--noheader", "--states=COMPLETED,FAILED", "--jobs", job, "--Format=exit_code").Want(t, 0)
		_, err := fmt.Sscan(shown.Stdout, &ended.Code)
		return err == nil
	})
	return harness.Result{Code: ended.Code >> 8, Stdout: harness.ReadFile(t, log)} // Slurm gives the wait status
}

// waitFor polls, since Slurm announces nothing, and sbatch --wait sleeps for up to 32 seconds at a time.
func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func logFiles(t *testing.T, pattern string) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		t.Logf("%s:\n%s", path, harness.ReadFile(t, path))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
