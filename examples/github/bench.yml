# Gates on device time: after each merge, and before one when its pull request has the label "bench".
# Both commits are built and timed in turns on one GPU, so there is no baseline to keep fresh.
# The runner needs Bazel and gpushard on its PATH. Change TARGET, PROGRAM and METRIC.
name: bench

on:
  push:
    branches: [main]
  pull_request:
    types: [opened, reopened, synchronize, labeled]

permissions:
  contents: read

env:
  TARGET: //benchmarks:attention
  PROGRAM: bazel-bin/benchmarks/attention
  METRIC: 'device time: ([0-9.]+ ?[num]?s)'

jobs:
  bench:
    # Adding some other label to a labelled pull request does not run it again.
    if: >-
      github.event_name == 'push' ||
      (contains(github.event.pull_request.labels.*.name, 'bench') &&
       (github.event.action != 'labeled' || github.event.label.name == 'bench'))
    runs-on: [self-hosted, linux]
    timeout-minutes: 60
    concurrency:
      group: bench-${{ github.event.pull_request.number || github.sha }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: old
          ref: ${{ github.event.pull_request.base.sha || github.event.before }}
          persist-credentials: false

      - name: Build both commits
        run: |
          (cd old && gpushard bazel build -c opt "$TARGET")
          (cd new && gpushard bazel build -c opt "$TARGET")

      - name: Compare them
        run: |
          status=0
          gpushard bench --name "$TARGET" --metric "$METRIC" --threshold 5% \
            --report-dir "$RUNNER_TEMP/bench" --against "old/$PROGRAM" -- "new/$PROGRAM" || status=$?
          if [ -f "$RUNNER_TEMP/bench/bench.md" ]; then
            cat "$RUNNER_TEMP/bench/bench.md" >> "$GITHUB_STEP_SUMMARY"
          fi
          if [ "$status" -eq 3 ]; then
            echo "::error::Too noisy to tell. This is no regression: see the job summary for the distribution."
          fi
          exit "$status"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: bench
          path: ${{ runner.temp }}/bench
