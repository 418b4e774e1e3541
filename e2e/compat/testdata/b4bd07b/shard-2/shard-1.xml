<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-shard 1 shard-1.xml -->
<testsuites name="shard-1 (simulated 2xgfx942)" tests="1" failures="1" errors="0" time="0.011">
  <testsuite name="suite :: b-fails.test" tests="1" failures="1" errors="0" time="0.011" skipped="0" timestamp="2026-12-29T05:21:04Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="suite :: b-fails.test"/>
      <property name="gpushard.status" value="failed"/>
      <property name="gpushard.gpus" value="1"/>
      <property name="gpushard.gpu_ids" value="sim-gfx942-1"/>
      <property name="gpushard.gpu_pci" value="f000:01:00.0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.001"/>
      <property name="gpushard.simulated" value="2xgfx942"/>
      <property name="gpushard.cause" value="test"/>
    </properties>
    <testcase name="suite :: b-fails.test" classname="suite :: b-fails.test" time="0.011">
      <failure type="failed" message="lit's result was FAIL">on GPU 1: lit's result was FAIL
Exit Code: 1

Command Output (stdout):
--
wrong answer

--
Command Output (stderr):
--
RUN: at line 1: echo wrong answer; false
+ echo wrong answer
+ false

--
</failure>
    </testcase>
  </testsuite>
</testsuites>
