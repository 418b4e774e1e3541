<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-record 1 eyJuYW1lIjoiLy86d3JhcHBlZCIsInN0YXR1cyI6ImZhaWxlZCIsInNpbXVsYXRlZCI6IjJ4Z2Z4OTQyIiwiYXR0ZW1wdHMiOlt7InN0YXR1cyI6ImZhaWxlZCIsImdwdXMiOlt7ImluZGV4IjowLCJpZCI6InNpbS1nZng5NDItMCIsImFyY2giOiJnZng5NDIiLCJwY2kiOiJmMDAwOjAwOjAwLjAifV0sInNoYXJlIjoxLCJxdWV1ZWQiOiIyMDI2LTEyLTI5VDA1OjIxOjA0LjM1NTI0MzM5N1oiLCJzdGFydCI6IjIwMjYtMTItMjlUMDU6MjE6MDQuMzU2MjY0Mjk4WiIsImVuZCI6IjIwMjYtMTItMjlUMDU6MjE6MDQuMzYwNzEzMDg5WiIsImV4aXRfY29kZSI6MSwiY2F1c2UiOiJ0ZXN0IiwibWVzc2FnZSI6ImV4aXRlZCB3aXRoIGNvZGUgMSIsIm91dHB1dCI6Indyb25nIGFuc3dlclxuIn1dfQ== -->
<testsuites name="//:wrapped" tests="1" failures="1" errors="0" time="0.004">
  <testsuite name="//:wrapped" tests="1" failures="1" errors="0" time="0.004" skipped="0" timestamp="2026-12-29T05:21:04Z">
    <properties>
      <property name="gpushard.test" value="//:wrapped"/>
      <property name="gpushard.status" value="failed"/>
      <property name="gpushard.gpus" value="0"/>
      <property name="gpushard.gpu_ids" value="sim-gfx942-0"/>
      <property name="gpushard.gpu_pci" value="f000:00:00.0"/>
      <property name="gpushard.gpu_arch" value="gfx942"/>
      <property name="gpushard.wait_seconds" value="0.001"/>
      <property name="gpushard.simulated" value="2xgfx942"/>
      <property name="gpushard.cause" value="test"/>
    </properties>
    <testcase name="//:wrapped" classname="//:wrapped" time="0.004">
      <failure type="failed" message="exited with code 1">on GPU 0: exited with code 1
wrong answer
</failure>
    </testcase>
  </testsuite>
</testsuites>
