<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-shard 1 shard-none.xml -->
<testsuites name="shard-none (simulated 4xgfx942)" tests="3" failures="0" errors="0" time="109.000">
  <testsuite name="cached" tests="1" failures="0" errors="0" time="100.000" skipped="0" timestamp="2026-12-31T23:45:00Z">
    <properties>
      <property name="gpushard.test" value="cached"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.cached" value="true"/>
      <property name="gpushard.simulated" value="4xgfx942"/>
    </properties>
    <testcase name="cached" classname="cached" time="100.000"/>
  </testsuite>
  <testsuite name="cpu" tests="1" failures="0" errors="0" time="9.000" skipped="0" timestamp="2027-01-01T00:00:00Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="cpu"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.simulated" value="4xgfx942"/>
    </properties>
    <testcase name="cpu" classname="cpu" time="9.000"/>
  </testsuite>
  <testsuite name="left" tests="1" failures="0" errors="0" time="0.000" skipped="1" hostname="node">
    <properties>
      <property name="gpushard.test" value="left"/>
      <property name="gpushard.status" value="not_run"/>
      <property name="gpushard.simulated" value="4xgfx942"/>
    </properties>
    <testcase name="left" classname="left" time="0.000">
      <skipped type="not_run" message="not run"></skipped>
    </testcase>
  </testsuite>
</testsuites>
