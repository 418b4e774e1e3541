# Runs every test on a self-hosted GPU runner that has Bazel and gpushard on its PATH.
# Set the repository variable BAZEL_CACHE to your cache's URL. Without it, the runner's disk is the cache.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: [self-hosted, linux]
    timeout-minutes: 120
    env:
      GPUSHARD_CACHE: ${{ vars.BAZEL_CACHE }}
    steps:
      # One commit is enough: the cache, not git's history, says what changed.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 1
          persist-credentials: false

      - name: Check the GPUs
        run: gpushard doctor

      - name: Test
        id: test
        run: |
          gpushard bazel --report-dir "$RUNNER_TEMP/gpushard" test --keep_going \
            --incompatible_strict_action_env --repository_cache="$HOME/.cache/bazel-downloads" //...

      - name: Summarise the cache, and fail on avoidable misses
        if: ${{ !cancelled() && steps.test.outcome != 'skipped' }}
        run: gpushard cache explain --format markdown --max-waste 20% "$RUNNER_TEMP/gpushard" >> "$GITHUB_STEP_SUMMARY"

      - name: Upload the JUnit files and the report
        if: ${{ always() && steps.test.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with:
          name: gpu-tests
          path: |
            ${{ runner.temp }}/gpushard/shard-*.xml
            ${{ runner.temp }}/gpushard/summary.json
            ${{ runner.temp }}/gpushard/index.html
