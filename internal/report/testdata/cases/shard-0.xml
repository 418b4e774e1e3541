<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-shard 1 shard-0.xml -->
<testsuites name="shard-0" tests="5" failures="1" errors="1" time="1.000">
  <testsuite name="//gpu:dot_test: Dot" tests="2" failures="1" errors="0" time="0.000" skipped="0" timestamp="2027-01-01T00:00:00Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="//gpu:dot_test"/>
      <property name="gpushard.status" value="failed"/>
      <property name="gpushard.gpus" value="0"/>
      <property name="gpushard.gpu_ids" value="id0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
    </properties>
    <testcase name="F32" classname="Dot" time="0.000"/>
    <testcase name="F16" classname="Dot" time="0.000">
      <failure message="dot.cc:30&#10;got NaN for REDACTED"></failure>
    </testcase>
    <system-out>logging in with REDACTED
</system-out>
  </testsuite>
  <testsuite name="//gpu:ring_test: Dot" tests="1" failures="0" errors="0" time="0.000" skipped="1" timestamp="2027-01-01T00:00:01Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="//gpu:ring_test"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.gpus" value="0,1"/>
      <property name="gpushard.gpu_ids" value="id0,id1"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
    </properties>
    <testcase name="Ring" classname="Dot" time="0.000">
      <skipped message="needs 8 devices"></skipped>
    </testcase>
  </testsuite>
  <testsuite name="//gpu:pair_test: Dot" tests="1" failures="0" errors="0" time="0.000" skipped="0" timestamp="2027-01-01T00:00:02Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="//gpu:pair_test"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.gpus" value="0,1"/>
      <property name="gpushard.gpu_ids" value="id0,id1"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
    </properties>
    <testcase name="Pair" classname="Dot" time="0.000"/>
  </testsuite>
  <testsuite name="//gpu:quiet_test" tests="1" failures="0" errors="1" time="1.000" skipped="0" timestamp="2027-01-01T00:00:00Z" hostname="node">
    <properties>
      <property name="gpushard.test" value="//gpu:quiet_test"/>
      <property name="gpushard.status" value="passed"/>
      <property name="gpushard.gpus" value="0"/>
      <property name="gpushard.gpu_ids" value="id0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.000"/>
    </properties>
    <testcase name="//gpu:quiet_test" classname="//gpu:quiet_test" time="1.000">
      <error type="damaged_xml" message="the test's JUnit XML is damaged, so cases may be missing">the test's JUnit XML is damaged, so cases may be missing; its complete cases were kept (XML syntax error on line 1: expected attribute name in element)</error>
    </testcase>
  </testsuite>
</testsuites>
