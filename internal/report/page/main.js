// Everything around the timeline. Long lists are built a page at a time, and output only when opened.

function table(headings, rows) {
  const row = (tag, cells) => element('tr', '', ...cells.map((cell) => element(tag, '', cell)));
  return element('table', '', row('th', headings), ...rows.map((cells) => row('td', cells)));
}

function meter(part, whole, label) {
  const bar = element('span');
  bar.style.width = percent(part, whole);
  return element('span', '', element('span', 'meter', bar), label);
}

// fill shows the section around a node if there is anything to put in it.
function fill(id, children) {
  byId(id).replaceChildren(...children);
  byId(id).closest('section').hidden = children.length === 0;
}

function showHeader() {
  const { totals } = run;
  const problems = run.merge?.problems ?? [];
  let [verdict, tone] = ['Passed', 'recovered'];
  if (totals.tests === 0) [verdict, tone] = ['No tests', 'other'];
  if (run.interrupted || totals.not_run || problems.length) [verdict, tone] = ['Incomplete', 'retried'];
  if (totals.failures) [verdict, tone] = ['Failed', 'failed'];
  Object.assign(byId('verdict'), { textContent: verdict, className: tone });
  byId('title').textContent = run.tool === 'lit' ? 'litshim' : `gpushard ${run.tool}`;
  byId('subtitle').textContent = [
    run.host,
    `${count(run.gpus.length, 'GPU')}${run.jobs_per_gpu ? `, ${count(run.jobs_per_gpu, 'slot')} each` : ''}`,
    run.part && `shard ${run.part.number} of ${run.part.of}`,
    run.merge && `merged from ${count(run.merge.reports.length, 'report')}`,
    isKnown(run.start) && utc(run.start),
  ].filter(Boolean).join(' · ');

  const notice = (tone, text) => byId('notices').append(element('p', `notice ${tone}`, text));
  if (run.simulated) notice('wait', `Simulated GPUs (${run.simulated}): these results say nothing about real hardware.`);
  if (run.interrupted) notice('retried', 'The run was cut short.');
  const noticeOf = (tone, tests, text) => {
    if (tests) notice(tone, `${count(tests.length, 'test')} ${text}: ${tests.slice(0, 5).join(', ')}${tests.length > 5 ? ', …' : ''}`);
  };
  noticeOf('failed', run.failing_xml, 'exited 0 with failing or damaged JUnit XML, which your CI system will show as failed');
  noticeOf('retried', run.all_cases_skipped, 'passed with every case skipped');
  noticeOf('wait', run.widened, 'ran again with the whole pool, as cases skipped with less');
  for (const problem of problems) notice('failed', `Merge: ${problem}`);

  const total = (value, label, tone = '') => byId('totals').append(element('div', `total ${tone}`, element('b', '', value), label));
  total(number(totals.tests), 'tests');
  total(number(totals.passed), 'passed');
  total(number(totals.failures), 'failed', totals.failures ? 'failed' : '');
  total(number(totals.flaky), 'flaky', totals.flaky ? 'retried' : '');
  for (const name of ['skipped', 'not_run', 'cached']) if (totals[name]) total(number(totals[name]), words(name));
  if (totals.cases.skipped) total(number(totals.cases.skipped), `of ${count(totals.cases.total, 'case')} skipped`);
  total(duration(totals.wall_seconds), 'wall time');
  total(percent(totals.busy_seconds, totals.wall_seconds * run.gpus.length), 'GPU busy time');

  const legend = { passed: 'passed', failed: 'failed', retried: 'failed, then retried', recovered: 'passed on retry', other: 'skipped or stopped', wait: 'waiting' };
  byId('legend').append(...Object.entries(legend).map(([tone, label]) => element('span', `key ${tone}`, label)));
}

function showPanels() {
  const wall = run.totals.wall_seconds;
  const tally = (row) => [row.tests, row.failures, row.flaky].map(number);
  const rows = run.gpus.map((gpu) => [
    gpuName(gpu), gpu.arch, ...tally(gpu), meter(gpu.busy_seconds, wall, `${duration(gpu.busy_seconds)} (${percent(gpu.busy_seconds, wall)})`),
  ]);
  if (run.no_gpu.tests) rows.push(['No GPU', '', ...tally(run.no_gpu), element('span', 'quiet', 'cached, CPU or not run')]);
  fill('gpus', [table(['GPU', 'Arch', 'Tests', 'Failed', 'Flaky', 'Busy'], rows)]);

  const advice = run.advice.map((a) => element('p', 'advice', element('b', '', `up to ${duration(a.seconds)}`), element('span', '', a.message)));
  fill('advice', advice.length ? advice : [element('p', 'quiet', 'Nothing stands out.')]);

  fill('too-small', run.pool_too_small ? [table(['Test', 'Case', 'Reason'], run.pool_too_small.slice(0, 1000).map((skip) =>
    [element('span', 'name', skip.test), element('span', 'name', skip.case ?? ''), skip.reason]))] : []);
  fill('groups', (run.failure_groups ?? []).slice(0, 100).map(groupEntry));

  if (run.cache) {
    const { hits, misses, causes = [] } = run.cache;
    const rate = meter(hits, hits + misses, `${percent(hits, hits + misses)} hit: ${number(hits)} of ${count(hits + misses, 'action')}`);
    const cause = (c) => [c.kind, element('div', '', element('div', 'name', c.subject), c.fix), number(c.actions), duration(c.seconds)];
    fill('cache', [element('p', '', rate), causes.length ? table(['Cause', 'Subject and fix', 'Misses', 'Cost'], causes.map(cause)) : '']);
  }
  fill('quarantine', (run.quarantined ?? []).map((q) =>
    element('p', '', element('b', 'key failed', gpuName(q.gpu)), `${isKnown(q.until) ? ` until ${utc(q.until)}` : ''}: ${q.evidence}`)));
  fill('workarounds', (run.workarounds ?? []).map((w) => element('p', '',
    element('b', w.expired || !w.uses ? 'key retried' : '', w.name),
    ` ${w.uses ? `applied to ${count(w.uses, 'test')}` : 'matched nothing'}, ${w.expired ? 'EXPIRED' : 'expires'} ${w.expires}: ${w.reason}`)));
}

function groupEntry(group) {
  const list = element('div', 'attempt failed');
  const entry = element('details', '', element('summary', '',
    element('span', 'key failed', count(group.tests.length, 'test')), element('span', 'name', group.message)), list);
  entry.ontoggle = () => {
    entry.ontoggle = null;
    const names = new Set(group.tests);
    showList(list, run.tests.filter((test) => names.has(test.name)), 10, 0);
  };
  return entry;
}

function caseLines({ cases, log }) {
  const failing = cases?.failing ?? [];
  const lines = failing.map((c) => element('p', '', element('b', 'name', c.name), c.message ? `: ${c.message}` : ''));
  if (cases?.failures > failing.length) lines.push(element('p', 'quiet', `and ${count(cases.failures - failing.length, 'more failing case')}`));
  if (cases?.total > 1) lines.push(element('p', 'quiet', `${count(cases.total, 'case')}: ${number(cases.failures)} failed, ${number(cases.skipped)} skipped`));
  if (log) lines.push(element('p', '', element('span', 'quiet', 'Log: '), element('span', 'name', log)));
  return lines;
}

function testEntry(test, open) {
  const last = test.attempts.at(-1);
  const facts = [
    test.novelty && `${test.novelty} failure`, test.command && `command ${test.command}`, test.cached ? 'cached' : last && where(last),
    test.wait >= 0.05 && `waited ${duration(test.wait)}`, last && duration(test.time),
  ];
  const entry = element('details', '', element('summary', '',
    element('span', `key ${toneOf(test.status)}`, words(test.status)),
    element('span', 'name', test.name),
    element('span', 'quiet', facts.filter(Boolean).join(' · '))));
  const expand = () => {
    entry.ontoggle = null;
    if (test.message && !test.attempts.some((attempt) => attempt.message === test.message)) {
      entry.append(element('p', `attempt ${toneOf(test.status)}`, test.message));
    }
    const lines = caseLines(test);
    if (lines.length) entry.append(element('div', `attempt ${toneOf(test.status)}`, ...lines));
    test.attempts.forEach((attempt, i) => entry.append(element('div', `attempt ${attempt.tone}`,
      element('p', 'quiet', `Attempt ${i + 1}: ${describeAttempt(attempt)}`),
      attempt.message ? element('p', '', attempt.message) : '',
      attempt.output ? element('pre', '', attempt.output) : '')));
  };
  entry.ontoggle = expand;
  if (open) {
    expand();
    entry.open = true;
  }
  return entry;
}

function showList(node, tests, pageSize, opened) {
  let shown = 0;
  const more = element('button', 'more');
  more.onclick = () => {
    more.before(...tests.slice(shown, shown + pageSize).map((test, i) => testEntry(test, shown + i < opened)));
    shown += pageSize;
    pageSize = Math.max(pageSize, 100);
    more.textContent = `Show more (${number(tests.length - shown)} left)`;
    if (shown >= tests.length) more.remove();
  };
  node.replaceChildren(more);
  more.onclick();
}

const ORDERS = {
  time: (a, b) => b.time - a.time,
  wait: (a, b) => b.wait - a.wait,
  name: (a, b) => (a.name > b.name) - (a.name < b.name),
};

function searchText(test) {
  const ofAttempts = test.attempts.flatMap((a) => [a.message, a.output, ...(a.workarounds ?? []), ...a.lanes.map((lane) => run.gpus[lane].host)]);
  const ofCases = (test.cases?.failing ?? []).flatMap((c) => [c.name, c.message]);
  return (test.text ??= [test.name, test.message, ...ofCases, ...ofAttempts].join('\n').toLowerCase());
}

function showTests() {
  const terms = byId('search').value.toLowerCase().split(/\s+/).filter(Boolean);
  const status = byId('status').value;
  for (const test of run.tests) {
    const hasStatus = !status || test.status === status || (status === 'cached' && test.cached === true);
    test.matches = hasStatus && terms.every((term) => searchText(test).includes(term));
  }
  const matching = run.tests.filter((test) => test.matches);
  const troubled = [...matching.filter((test) => isFailure(test.status)), ...matching.filter((test) => test.status === 'flaky')];
  showList(byId('failures'), troubled, 10, troubled.length && isFailure(troubled[0].status) ? 1 : 0);
  byId('failures').closest('section').hidden = troubled.length === 0;
  showList(byId('tests'), matching.sort(ORDERS[byId('order').value]), 100, 0);
  byId('matches').textContent = `${number(matching.length)} of ${number(run.tests.length)}`;
  // While searching, the results move up to just under the timeline.
  document.querySelector('.columns').hidden = terms.length > 0;
}

byId('plain').remove();
byId('report').hidden = false;
showHeader();
showPanels();
for (const status of new Set(run.tests.flatMap((test) => (test.cached ? [test.status, 'cached'] : test.status)))) {
  byId('status').append(new Option(words(status), status));
}
showTests();
const timeline = new Timeline(byId('timeline'), (test) => byId('chosen').replaceChildren(test ? testEntry(test, true) : ''));
for (const id of ['search', 'status', 'order']) {
  byId(id).oninput = () => {
    showTests();
    timeline.draw();
  };
}
