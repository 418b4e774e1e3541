<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-shard 1 shard-0.xml -->
<testsuites name="shard-0 (simulated 2xgfx942)" tests="1" failures="0" errors="0" time="0.009">
  <testsuite name="suite :: a-quick.test" tests="1" failures="0" errors="0" time="0.009" skipped="0" timestamp="2026-12-29T05:21:03Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="suite :: a-quick.test"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.gpus" value="0"/>
      <property name="gpushard.gpu_ids" value="sim-gfx942-0"/>
      <property name="gpushard.gpu_pci" value="f000:00:00.0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
      <property name="gpushard.simulated" value="2xgfx942"/>
    </properties>
    <testcase name="suite :: a-quick.test" classname="suite :: a-quick.test" time="0.009">
      <system-out>Exit Code: 0

Command Output (stderr):
--
RUN: at line 1: true
+ true

--
</system-out>
    </testcase>
  </testsuite>
</testsuites>
