<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-shard 1 shard-1.xml -->
<testsuites name="shard-1 (simulated 2xgfx942)" tests="1" failures="0" errors="0" time="0.523">
  <testsuite name="suite :: c-slow.test" tests="1" failures="0" errors="0" time="0.523" skipped="0" timestamp="2026-12-29T05:21:03Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="suite :: c-slow.test"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.gpus" value="1"/>
      <property name="gpushard.gpu_ids" value="sim-gfx942-1"/>
      <property name="gpushard.gpu_pci" value="f000:01:00.0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.001"/>
      <property name="gpushard.simulated" value="2xgfx942"/>
    </properties>
    <testcase name="suite :: c-slow.test" classname="suite :: c-slow.test" time="0.523">
      <system-out>Exit Code: 0

Command Output (stderr):
--
RUN: at line 1: sleep 0.5
+ sleep 0.5

--
</system-out>
    </testcase>
  </testsuite>
</testsuites>
