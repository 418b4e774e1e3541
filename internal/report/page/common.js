// The run's data, and what both the timeline and the lists use.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId('data').textContent);

// Strings among the children become text nodes, which is what keeps users' text from being markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const isFailure = (status) => ['failed', 'timed_out', 'crashed', 'infrastructure'].includes(status);
const words = (status) => status.replace('_', ' ');
const number = (n) => n.toLocaleString('en-US');
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
const percent = (part, whole) => `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;
const gpuName = (gpu) => (gpu.host ? `${gpu.host}:${gpu.index}` : `GPU ${gpu.index}`);
const where = (attempt) => attempt.lanes.map((lane) => gpuName(run.gpus[lane])).join(', ');
const utc = (time) => `${new Date(time).toISOString().slice(0, 16).replace('T', ' ')} UTC`;
const size = (bytes) => (bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(1)} GiB` : `${Math.ceil(bytes / 2 ** 20)} MiB`);
const isKnown = (time) => !time.startsWith('0001-');

function duration(seconds) {
  const whole = Math.round(seconds);
  const two = (n) => String(Math.floor(n)).padStart(2, '0');
  if (seconds < 59.95) return `${seconds.toFixed(seconds < 1 ? 2 : 1)}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m${two(whole % 60)}s`;
  return `${Math.floor(whole / 3600)}h${two((whole / 60) % 60)}m`;
}

// A tone is the name of both a CSS class and a colour.
function toneOf(status) {
  if (isFailure(status)) return 'failed';
  return { passed: 'passed', flaky: 'retried' }[status] ?? 'other';
}

function describeAttempt(attempt) {
  const parts = [words(attempt.status) + (attempt.lanes.length ? ` on ${where(attempt)}` : '')];
  parts.push(`ran ${duration(attempt.time)}`);
  if (attempt.wait >= 0.005) parts.push(`waited ${duration(attempt.wait)}`);
  if (attempt.spare) parts.push('outside the slots');
  if (attempt.memory !== undefined) parts.push(attempt.memory ? `GPU memory ${size(attempt.memory)}` : 'used no GPU');
  if (attempt.host_memory) parts.push(`host memory ${size(attempt.host_memory)}`);
  if (attempt.cause) parts.push(`cause: ${attempt.cause}`);
  if (attempt.group) parts.push(`group: ${attempt.group}`);
  if (attempt.workarounds) parts.push(`workaround: ${attempt.workarounds.join(', ')}`);
  return parts.join(' · ');
}

for (const test of run.tests) {
  Object.assign(test, { attempts: test.attempts ?? [], time: 0, wait: 0, matches: true });
  test.attempts.forEach((attempt, i) => {
    Object.assign(attempt, { test, lanes: attempt.lanes ?? [], tone: toneOf(attempt.status) });
    const before = test.attempts[i - 1];
    if (before && before.group === attempt.group && isFailure(before.status)) {
      attempt.retryOf = before;
      before.tone = 'retried';
      if (attempt.status === 'passed') attempt.tone = 'recovered';
    }
    test.time += attempt.time;
    test.wait += attempt.wait;
  });
}
