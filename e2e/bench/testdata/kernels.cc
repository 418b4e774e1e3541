// Benchmarks whose times come from the environment, so that a busy machine cannot change a verdict.
#include <benchmark/benchmark.h>

#include <cstdio>
#include <cstdlib>

static void Kernel(benchmark::State& state, const char* micros) {
  std::printf("{ chatter on stdout\n");
  for (auto _ : state) state.SetIterationTime(std::atof(micros) * 1e-6);
  state.SetBytesProcessed(state.iterations() << 30);
  state.counters["zero"] = 0;  // whose coefficient of variation is written as NaN
  if (std::atof(micros) < 0) state.SkipWithError("out of memory");
}

int main(int argc, char** argv) {
  for (const char* name : {"gemm", "attn", "conv"}) {
    if (const char* micros = std::getenv(name)) {
      benchmark::RegisterBenchmark(name, Kernel, micros)->UseManualTime()->Iterations(2)->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
