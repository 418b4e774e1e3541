package pytest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/worker"
	"gpushard/internal/host/gpu"
)

const (
	// The bytes of the ranks' file that are locked: one shared by all, and one by the rank that holds the lease.
	memberByte, leaderByte = 0, 1
	rankPoll               = 20 * time.Millisecond
	// firstRanksLead leaves the lease to rank 0, whose report is the one that is written, unless it is late.
	firstRanksLead = time.Second
)

// ranks lets the processes that one mpirun or torchrun started on this host use one lease. With one
// each, the first would wait for the others at a collective, and they for its lease.
// The zero value is for a pytest with no launcher.
type ranks struct {
	file *os.File
	// leased is how another rank's lease changed its environment, and nil in the rank that leases.
	leased *worker.Changes
}

func localRank(env environ.Env) int {
	text := cmp.Or(env.Get("OMPI_COMM_WORLD_LOCAL_RANK"), env.Get("MPI_LOCALRANKID"))
	if env.Has("TORCHELASTIC_RUN_ID") {
		text = env.Get("LOCAL_RANK")
	} else if env.Has("PMI_SIZE") || env.Has("PMIX_RANK") {
		text = cmp.Or(text, env.Get("SLURM_LOCALID"))
	}
	rank, _ := strconv.Atoi(text) // with no launcher it is 0
	return rank
}

// joinRanks returns when another rank has the lease, or this one is to take it.
func (c *conversation) joinRanks() (r ranks, err error) {
	if !c.IsRank {
		return r, nil
	}
	job := fmt.Sprint(os.Geteuid(), c.Dir, c.Settings.LeaseDir, gpu.Indices(c.Runner.Pool().Devices))
	for _, name := range []string{"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID", "SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "MASTER_PORT"} {
		job += " " + c.env.Get(name)
	}
	path := filepath.Join(cmp.Or(c.env.Get("TMPDIR"), "/tmp"), fmt.Sprintf("gpushard-ranks-%.8x", sha256.Sum256([]byte(job))))
	mayLead := time.Now().Add(time.Duration(min(localRank(c.env), 1)) * firstRanksLead)
	for ; c.ctx.Err() == nil; time.Sleep(rankPoll) {
		if r.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600); err != nil {
			return r, fmt.Errorf("cannot meet the other ranks: %w", err)
		}
		if r.lock(memberByte, unix.F_RDLCK) && r.isAt(path) {
			if r.lock(leaderByte, unix.F_WRLCK) {
				if err = r.file.Truncate(0); err != nil || time.Now().After(mayLead) {
					return r, err
				}
			} else if data, _ := io.ReadAll(r.file); json.Unmarshal(data, &r.leased) == nil {
				return r, nil
			}
		}
		_ = r.file.Close()
	}
	return ranks{}, errors.New("the run was stopped before its ranks had a lease")
}

func (r ranks) lock(at int64, kind int16) bool {
	return unix.FcntlFlock(r.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: at, Len: 1}) == nil
}

// isAt is false when the last job's ranks removed the file as this one opened it.
func (r ranks) isAt(path string) bool {
	opened, _ := r.file.Stat()
	named, _ := os.Stat(path)
	return os.SameFile(opened, named)
}

// share returns this rank's environment under the lease, and tells the others if the lease is its own.
func (r ranks) share(plain, leased environ.Env) (environ.Env, error) {
	switch {
	case r.file == nil:
		return leased, nil
	case r.leased != nil:
		plain = plain.Without(r.leased.Unset...)
		for name, value := range r.leased.Set {
			plain = plain.With(name, value)
		}
		return plain, nil
	}
	return leased, json.NewEncoder(r.file).Encode(worker.ChangesBetween(plain, leased))
}

// awaitOthers keeps the rank that has the lease until the rest have finished with it.
func (r ranks) awaitOthers(ctx context.Context) {
	for r.file != nil && r.leased == nil && ctx.Err() == nil && !r.lock(memberByte, unix.F_WRLCK) {
		time.Sleep(rankPoll)
	}
}

func (r ranks) leave() {
	if r.file != nil {
		if r.leased == nil {
			_ = os.Remove(r.file.Name())
		}
		_ = r.file.Close()
	}
}
