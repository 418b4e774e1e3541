<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-shard 1 shard-0.xml -->
<testsuites name="shard-0 (simulated 4xgfx942)" tests="2" failures="1" errors="0" time="7.000">
  <testsuite name="a" tests="1" failures="0" errors="0" time="4.000" skipped="0" timestamp="2027-01-01T00:00:00Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="a"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.gpus" value="0"/>
      <property name="gpushard.gpu_ids" value="id0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
      <property name="gpushard.simulated" value="4xgfx942"/>
    </properties>
    <testcase name="a" classname="a" time="4.000"/>
  </testsuite>
  <testsuite name="b" tests="1" failures="1" errors="0" time="3.000" skipped="0" timestamp="2027-01-01T00:00:02Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="b"/>
      <property name="gpushard.status" value="crashed"/>
      <property name="gpushard.gpus" value="0"/>
      <property name="gpushard.gpu_ids" value="id0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
      <property name="gpushard.simulated" value="4xgfx942"/>
    </properties>
    <testcase name="b" classname="b" time="3.000">
      <failure type="crashed" message="crashed">on GPU 0: crashed</failure>
    </testcase>
  </testsuite>
</testsuites>
