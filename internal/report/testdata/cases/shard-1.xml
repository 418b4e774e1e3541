<?xml version="1.0" encoding="UTF-8"?>
<!-- gpushard-shard 1 shard-1.xml -->
<testsuites name="shard-1" tests="0" failures="0" errors="0" time="0.000">
</testsuites>
