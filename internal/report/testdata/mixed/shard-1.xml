<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-shard 1 shard-1.xml -->
<testsuites name="shard-1 (simulated 4xgfx942)" tests="2" failures="0" errors="0" time="3.000">
  <testsuite name="pair" tests="1" failures="0" errors="0" time="2.000" skipped="0" timestamp="2027-01-01T00:00:06Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="pair"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.gpus" value="1,0"/>
      <property name="gpushard.gpu_ids" value="id1,id0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
      <property name="gpushard.simulated" value="4xgfx942"/>
    </properties>
    <testcase name="pair" classname="pair" time="2.000"/>
  </testsuite>
  <testsuite name="flaky" tests="1" failures="0" errors="0" time="1.000" skipped="0" timestamp="2027-01-01T00:00:01Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="flaky"/>
      <property name="gpushard.status" value="flaky"/>
      <property name="gpushard.gpus" value="1"/>
      <property name="gpushard.gpu_ids" value="id1"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
      <property name="gpushard.simulated" value="4xgfx942"/>
    </properties>
    <testcase name="flaky" classname="flaky" time="1.000">
      <flakyFailure type="failed" message="on GPU 2: GPU Hang">
        <stackTrace>on GPU 2: GPU Hang</stackTrace>
        <system-out>trace</system-out>
      </flakyFailure>
    </testcase>
  </testsuite>
</testsuites>
