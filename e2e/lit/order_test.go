package lit_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/engine/history"
)

func loggingSuite(t *testing.T, version int, names ...string) *suite {
	tests := map[string]string{}
	for _, name := range names {
		tests[name] = "echo " + name + " >> %top/order"
	}
	return newSuite(t, version, tests)
}

func (s *suite) writeHistory(path string, seconds map[string]float64) {
	timings := history.Timings{}
	for name, took := range seconds {
		timings["s :: "+name+".t"] = history.Timing{Seconds: took, Measured: 1}
	}
	s.write(path, string(timings.Encode()))
}

func TestLongestGoesFirstUnlessTheUserChoseAnOrder(t *testing.T) {
	t.Parallel()
	for _, version := range []int{14, 22} {
		for order, want := range map[string]string{"-v": "new b c a", "--order=lexical": "a b c new", "--order=smart": "c a b new"} {
			s := loggingSuite(t, version, "a", "b", "c", "new")
			s.writeHistory("history", map[string]float64{"a": 1, "b": 9})
			s.write("tests/.lit_test_times.txt", "5 c.t\n3 a.t\n")
			s.run("--gpus=0", "--gpu-history=history", order).Want(t, 0)
			s.wantEqual(strings.Fields(want), s.take("order"))
		}
	}
}

func TestLeasesAreGrantedInOrderWhileWorkersOutnumberThem(t *testing.T) {
	t.Parallel()
	names, seconds := strings.Fields("h g f e d c b a"), map[string]float64{}
	for i, name := range names {
		seconds[name] = float64(100 - i)
	}
	s := loggingSuite(t, 19, names...)
	s.writeHistory("history", seconds)
	s.run("--gpus=0", "--gpu-jobs=8", "--gpu-exclusive", "--gpu-history=history").Want(t, 0, "8 workers")
	s.wantEqual(names, s.take("order"))
}

func TestHistoryOutlivesTheBuildDirectoryAndDamage(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "true"})
	s.run().Want(t, 0)
	path := s.env.Get("XDG_CACHE_HOME") + "/gpushard/lit-history.json"
	whole := harness.ReadFile(t, path)
	harness.WriteFiles(t, "/", map[string]string{path: whole[:len(whole)/2]})
	s.write("tests/.lit_test_times.txt", "1.0e-02 b.t\n3.1")
	got := s.run().Want(t, 0, "ignoring the history", "damaged .lit_test_times.txt")
	s.wantEqual(2, strings.Count(got.Stderr, "warning"))
	s.wantEqual(0, strings.Count(s.run().Want(t, 0).Stderr, "warning"))
	if timings, err := history.Load(path); err != nil || timings["s :: a.t"].Seconds <= 0 {
		t.Errorf("history: %v, %v", timings, err)
	}
}

func TestShardsRunEachTestOnceWhateverTheirHistories(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		names := strings.Fields("a b c d e f g")
		s := loggingSuite(t, version, names...)
		merge := []string{"gpushard", "report", "--report-dir=merged", "--merge"}
		for shard := 1; shard <= 3; shard++ {
			s.writeHistory("history", map[string]float64{names[shard]: 9, names[shard+3]: 5})
			s.write("tests/.lit_test_times.txt", fmt.Sprintf("9 %s.t\n-1 %s.t\n", names[shard], names[shard+2]))
			s.env = s.env.With("LIT_NUM_SHARDS", "3").With("LIT_RUN_SHARD", fmt.Sprint(shard))
			merge = append(merge, fmt.Sprint("part", shard))
			s.run("--gpu-history=history", "--gpu-report-dir", merge[len(merge)-1]).Want(t, 0, fmt.Sprintf("Selecting shard %d/3", shard))
		}
		s.wantEqual(names, slices.Sorted(slices.Values(s.take("order"))))
		harness.Run(t, s.dir, s.env, merge...).Want(t, 0)
		if harness.Run(t, s.dir, s.env, merge[:len(merge)-1]...).Code == 0 {
			t.Error("a merge that lacks a shard succeeded")
		}
	})
}

func TestAPlanBalancesShards(t *testing.T) {
	t.Parallel()
	s := loggingSuite(t, 19, "a", "b", "c", "d", "new")
	s.writeHistory("plan", map[string]float64{"a": 1, "b": 1, "c": 10, "d": 2})
	plan := s.read("plan")
	for shard, want := range []string{"c", "a b d new"} {
		s.run("--gpu-plan=plan", "--num-shards=2", fmt.Sprint("--run-shard=", shard+1)).Want(t, 0)
		s.wantEqual(strings.Fields(want), slices.Sorted(slices.Values(s.take("order"))))
	}
	s.wantEqual(plan, s.read("plan"))

	s.run("--gpu-plan=plan", "--num-shards=9", "--run-shard=9").Want(t, 0, "shard does not contain any tests")
	if part := s.report().Part; part == nil || part.Number != 9 || part.SuiteSize != 5 {
		t.Errorf("an empty shard's report has the part %+v", part)
	}
	s.run("--gpu-plan=plan", "--gpu-history=plan").Want(t, 2, "rewrites")
	s.write("plan", plan[:20])
	s.run("--gpu-plan=plan").Want(t, 2, "damaged")
}

func TestTheCacheWarmsAFreshMachine(t *testing.T) {
	t.Parallel()
	cache := harness.Dir(t)
	onFreshMachine := func(slow string, args ...string) []string {
		s := loggingSuite(t, 19, "a", "b")
		s.write("tests/"+slow+".t", s.read("tests/"+slow+".t")+"RUN: sleep 1.5\n")
		s.env = s.env.With("GPUSHARD_PROJECT", "example").With("GPUSHARD_BRANCH", "main")
		s.run(append(args, "--gpus=0", "--gpu-cache", cache)...).Want(t, 0)
		return s.take("order")
	}
	got := [][]string{onFreshMachine("b"), onFreshMachine("a", "--gpu-cache-read-only"), onFreshMachine("b")}
	(&suite{T: t}).wantEqual([][]string{{"a", "b"}, {"b", "a"}, {"b", "a"}}, got)
}

func TestADeadCacheCostsOneWarning(t *testing.T) {
	t.Parallel()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_ = conn.Close()
		}
	}()
	s := newSuite(t, 19, map[string]string{"a": "true"})
	got := s.run("--gpu-cache", "http://me:hunter2@"+server.Addr().String()).Want(t, 0)
	s.wantEqual(1, strings.Count(got.Stderr, "warning"))
	s.wantEqual(false, strings.Contains(got.Stderr, "hunter2"))
}
