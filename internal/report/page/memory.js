// Each GPU's memory over time, as the sum of the measured peaks of the attempts that ran on it.

const MEMORY_HEIGHT = 26;

// memorySteps lists each change in what a lane's attempts hold, or nothing if none was measured.
function memorySteps(lane) {
  const measured = lane.bars.map((bar) => bar.attempt).filter((attempt) => attempt.memory > 0);
  // Times are rounded, so an attempt is ended a little early, or it would overlap the next in its slot.
  const changes = measured.flatMap((a) => [[a.start, a.memory], [a.start + Math.max(a.time - 0.002, 0.0005), -a.memory]]);
  changes.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  let value = 0;
  return changes.map(([time, change]) => ({ time, value: (value += change) }));
}

const highest = (steps) => steps.reduce((most, step) => Math.max(most, step.value), 0);
const valueAt = (steps, time) => steps.findLast((step) => step.time <= time)?.value ?? 0;
const ofCapacity = (bytes) => (run.gpu_memory_bytes ? `${size(bytes)} of ${size(run.gpu_memory_bytes)}` : size(bytes));
