// The timeline is a canvas, since a node for each of 50,000 bars would stall the page.

const AXIS_HEIGHT = 22;
const WAIT_HEIGHT = 34;
const LANE_GAP = 5;
const MAX_CANVAS_PIXELS = 16000;
const MAX_RETRY_LINKS = 100;
// Later tones are painted over earlier ones, so that one failure shows among thousands of passes.
const PAINT_ORDER = ['other', 'passed', 'recovered', 'retried', 'failed'];

class Timeline {
  constructor(canvas, onChoose) {
    this.canvas = canvas;
    this.context = canvas.getContext('2d');
    this.attempts = run.tests.flatMap((test) => test.attempts).filter((attempt) => attempt.start !== null);
    this.attempts.sort((a, b) => a.start - b.start);
    this.whole = [0, Math.max(run.totals.wall_seconds, 0.01)];
    this.view = this.whole;
    this.findWaits();
    this.makeLanes();
    this.listen(onChoose);
    this.draw();
  }

  // findWaits lists each change in the number of tests that wait for a lease.
  findWaits() {
    const changes = this.attempts.filter((a) => a.wait >= 0.05).flatMap((a) => [[a.start - a.wait, 1], [a.start, -1]]);
    changes.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
    let waiting = 0;
    this.waits = changes.map(([time, change]) => ({ time, value: (waiting += change) }));
    this.mostWaiting = highest(this.waits);
  }

  // makeLanes puts each bar in the first row of its lane that is free.
  makeLanes() {
    const sick = new Set((run.quarantined ?? []).map((q) => gpuName(q.gpu)));
    const lanes = run.gpus.map((gpu) => ({ name: gpuName(gpu), sick: sick.has(gpuName(gpu)), ends: [], bars: [] }));
    const none = { name: 'No GPU', ends: [], bars: [] };
    for (const attempt of this.attempts) {
      for (const lane of attempt.lanes.length && !attempt.spare ? attempt.lanes.map((i) => lanes[i]) : [none]) {
        let row = attempt.whole ? 0 : lane.ends.findIndex((end) => end <= attempt.start + 0.002); // times are rounded
        if (row < 0) row = lane.ends.length;
        lane.ends[row] = attempt.start + attempt.time;
        const bar = { attempt, lane, row };
        attempt.bar ??= bar;
        lane.bars.push(bar);
      }
    }
    this.lanes = none.bars.length ? [...lanes, none] : lanes;
    const rows = this.lanes.reduce((most, lane) => Math.max(most, lane === none ? 1 : lane.ends.length), 1);
    this.laneHeight = Math.max(14, Math.min(rows * 18, Math.floor(340 / Math.max(1, this.lanes.length))), Math.min(rows * 3, 48));
    this.height = AXIS_HEIGHT + (this.mostWaiting ? WAIT_HEIGHT + LANE_GAP : 0);
    for (const lane of this.lanes) {
      lane.top = this.height;
      lane.rowHeight = this.laneHeight / Math.max(rows, lane.ends.length);
      lane.memory = lane === none ? [] : memorySteps(lane);
      lane.memoryTop = lane.top + this.laneHeight + 1;
      this.height += this.laneHeight + (lane.memory.length ? MEMORY_HEIGHT + 1 : 0) + LANE_GAP;
    }
  }

  x(time) {
    return this.left + ((time - this.view[0]) / (this.view[1] - this.view[0])) * (this.width - this.left);
  }

  timeAt(x) {
    const fraction = Math.min(1, Math.max(0, (x - this.left) / (this.width - this.left)));
    return this.view[0] + fraction * (this.view[1] - this.view[0]);
  }

  box({ attempt, lane, row }) {
    const x = this.x(attempt.start);
    const width = this.x(attempt.start + attempt.time) - x;
    const least = attempt.tone === 'passed' || attempt.tone === 'other' ? 1 : 3;
    // A test that has a GPU to itself fills the lane, or the other slots would look free.
    const height = (attempt.whole ? this.laneHeight : lane.rowHeight) - (lane.rowHeight >= 3 ? 1 : 0);
    return { x, y: lane.top + row * lane.rowHeight, width: Math.max(least, width > 3 ? width - 1 : width), height };
  }

  draw() {
    const { canvas, context } = this;
    const style = getComputedStyle(canvas);
    this.colour = Object.fromEntries(
      [...PAINT_ORDER, 'wait', 'text', 'quiet', 'line', 'lane'].map((name) => [name, style.getPropertyValue(`--${name}`)]));
    const scale = Math.min(devicePixelRatio, MAX_CANVAS_PIXELS / this.height);
    canvas.style.height = `${this.height}px`;
    this.width = canvas.clientWidth;
    canvas.width = this.width * scale;
    canvas.height = this.height * scale;
    context.scale(scale, scale);
    context.font = '12px system-ui, sans-serif';
    context.textBaseline = 'middle';
    this.left = Math.min(240, 14 + this.lanes.reduce((most, lane) => Math.max(most, context.measureText(lane.name).width), 50));
    this.drawFrame();
    context.beginPath();
    context.rect(this.left, 0, this.width, this.height);
    context.clip();
    if (this.mostWaiting) this.drawSteps(this.waits, this.mostWaiting, AXIS_HEIGHT, WAIT_HEIGHT, 'wait', `at most ${count(this.mostWaiting, 'test')}`);
    for (const { memory, memoryTop } of this.lanes.filter((lane) => lane.memory.length)) {
      const most = highest(memory);
      this.drawSteps(memory, Math.max(most, run.gpu_memory_bytes ?? 0), memoryTop, MEMORY_HEIGHT, 'other', `at most ${ofCapacity(most)}`);
    }
    this.drawBars();
    this.drawLinks();
    byId('unzoom').hidden = this.view === this.whole;
    byId('zoom-hint').hidden = this.view !== this.whole;
  }

  drawFrame() {
    const { context, colour } = this;
    const band = (name, tone, top, height) => {
      context.fillStyle = colour.lane;
      context.fillRect(this.left, top, this.width, height);
      context.fillStyle = colour[tone];
      context.fillText(name, 0, top + height / 2, this.left - 8);
    };
    if (this.mostWaiting) band('Waiting', 'quiet', AXIS_HEIGHT, WAIT_HEIGHT);
    for (const lane of this.lanes) band(lane.name, lane.sick ? 'failed' : 'text', lane.top, this.laneHeight);
    for (const lane of this.lanes) if (lane.memory.length) band('memory', 'quiet', lane.memoryTop, MEMORY_HEIGHT);
    const wanted = ((this.view[1] - this.view[0]) * 90) / Math.max(90, this.width - this.left);
    const steps = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800];
    const step = steps.find((size) => size >= wanted) ?? Math.ceil(wanted / 3600) * 3600;
    for (let i = Math.ceil(this.view[0] / step); i * step <= this.view[1]; i++) {
      const x = Math.round(this.x(i * step));
      const label = step < 1 ? `${(i * step).toFixed(2)}s` : duration(i * step).replace(/\.0+(?=s)|(?<=[hm])00[ms]/, '');
      context.fillStyle = colour.line;
      context.fillRect(x, 4, 1, this.height - 4 - LANE_GAP);
      context.fillStyle = colour.quiet;
      if (x + 4 + context.measureText(label).width < this.width) context.fillText(label, x + 4, 11);
    }
  }

  // drawSteps fills a band with a quantity over time, in which full reaches the top.
  drawSteps(steps, full, top, bandHeight, tone, label) {
    const { context } = this;
    const peaks = new Float32Array(Math.ceil(this.width));
    steps.forEach((step, i) => {
      const end = Math.min(peaks.length, this.x(steps[i + 1]?.time ?? step.time));
      for (let x = Math.max(0, Math.floor(this.x(step.time))); x < end; x++) peaks[x] = Math.max(peaks[x], step.value);
    });
    context.fillStyle = this.colour[tone];
    peaks.forEach((value, x) => {
      const height = Math.min(bandHeight, Math.ceil((value / full) * bandHeight));
      context.fillRect(x, top + bandHeight - height, 1, height);
    });
    context.fillStyle = this.colour.text;
    context.fillText(label, this.left + 4, top + 9);
  }

  drawBars() {
    const { context } = this;
    const inView = ({ attempt }) => attempt.start <= this.view[1] && attempt.start + attempt.time >= this.view[0];
    const bars = this.lanes.flatMap((lane) => lane.bars.filter(inView));
    for (const matches of [false, true]) {
      context.globalAlpha = matches ? 1 : 0.3;
      for (const tone of PAINT_ORDER) {
        context.fillStyle = this.colour[matches ? tone : 'other'];
        for (const bar of bars) {
          if (bar.attempt.tone !== tone || bar.attempt.test.matches !== matches) continue;
          const { x, y, width, height } = this.box(bar);
          context.fillRect(x, y, width, height);
        }
      }
    }
    context.fillStyle = '#fff';
    context.font = '10px ui-monospace, monospace';
    const letter = context.measureText('m').width;
    for (const bar of bars) {
      const { x, y, width, height } = this.box(bar);
      const [from, name] = [Math.max(x, this.left) + 4, bar.attempt.test.name];
      const room = Math.floor((Math.min(x + width, this.width) - from - 4) / letter);
      if (height < 10 || room < Math.min(16, name.length) || !bar.attempt.test.matches) continue;
      context.fillText(name.length > room ? `…${name.slice(1 - room)}` : name, from, y + height / 2 + 0.5, room * letter);
    }
  }

  // drawLinks joins retries to the attempts that they repeat, and marks the chosen test with its waits.
  drawLinks() {
    const { context } = this;
    const chosen = (this.chosen?.attempts ?? []).filter((attempt) => attempt.bar);
    const retries = this.attempts.filter((attempt) => attempt.retryOf?.bar && attempt.test.matches);
    const line = (tone, ...points) => {
      context.strokeStyle = this.colour[tone];
      context.beginPath();
      for (const [x, y] of points) context.lineTo(x, y);
      context.stroke();
    };
    context.setLineDash([3, 2]);
    for (const attempt of retries.length <= MAX_RETRY_LINKS ? retries : chosen.filter((a) => a.retryOf?.bar)) {
      const [from, to] = [this.box(attempt.retryOf.bar), this.box(attempt.bar)];
      line('text', [from.x + from.width, from.y + from.height / 2], [to.x, to.y + to.height / 2]);
    }
    context.setLineDash([]);
    for (const attempt of chosen) {
      const { x, y, width, height } = this.box(attempt.bar);
      context.lineWidth = 4;
      line('wait', [this.x(attempt.start - attempt.wait), y + height / 2], [x, y + height / 2]);
      context.lineWidth = 2;
      context.strokeStyle = this.colour.text;
      context.strokeRect(x, y, width, height);
    }
  }

  // attemptAt prefers what is painted on top.
  attemptAt(x, y) {
    const lane = this.lanes.find(({ top }) => y >= top && y < top + this.laneHeight);
    if (!lane || x < this.left) return undefined;
    const row = Math.floor((y - lane.top) / lane.rowHeight);
    const rank = (attempt) => PAINT_ORDER.indexOf(attempt.tone) + (attempt.test.matches ? PAINT_ORDER.length : 0);
    let found;
    for (const bar of lane.bars) {
      if (bar.row !== row && !bar.attempt.whole) continue;
      const box = this.box(bar);
      if (x >= box.x - 1 && x <= box.x + box.width + 1 && (!found || rank(bar.attempt) >= rank(found))) found = bar.attempt;
    }
    return found;
  }

  showTip(event) {
    const [tip, x, y] = [byId('tip'), event.offsetX, event.offsetY];
    const attempt = this.attemptAt(x, y);
    const overWaits = this.mostWaiting && x >= this.left && y >= AXIS_HEIGHT && y < AXIS_HEIGHT + WAIT_HEIGHT;
    const overMemory = x >= this.left && this.lanes.find(({ memory, memoryTop }) => memory.length && y >= memoryTop && y < memoryTop + MEMORY_HEIGHT);
    tip.hidden = !attempt && !overWaits && !overMemory;
    if (attempt) {
      tip.replaceChildren(element('div', 'name', attempt.test.name), describeAttempt(attempt));
    } else if (overMemory) {
      tip.replaceChildren(`The measured peaks of the tests on ${overMemory.name} add up to ${ofCapacity(valueAt(overMemory.memory, this.timeAt(x)))}`);
    } else if (overWaits) {
      const time = this.timeAt(x);
      const waiting = valueAt(this.waits, time);
      tip.replaceChildren(`${count(waiting, 'test')} waiting for a GPU (at most ${number(this.mostWaiting)})`);
    }
    tip.style.left = '0';
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${event.clientY + 16}px`;
  }

  listen(onChoose) {
    const { canvas } = this;
    const selection = byId('selection');
    let dragFrom = null;
    const zoom = (view) => { this.view = view; this.draw(); };
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      dragFrom = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (dragFrom === null) return this.showTip(event);
      selection.hidden = false;
      selection.style.left = `${Math.min(dragFrom, event.offsetX)}px`;
      selection.style.width = `${Math.abs(event.offsetX - dragFrom)}px`;
    };
    canvas.onpointerup = (event) => {
      if (dragFrom === null) return;
      const [from, to] = [dragFrom, event.offsetX].sort((a, b) => a - b).map((x) => this.timeAt(x));
      if (Math.abs(event.offsetX - dragFrom) < 5) {
        this.chosen = this.attemptAt(event.offsetX, event.offsetY)?.test;
        onChoose(this.chosen);
        this.draw();
      } else if (to - from >= 0.005) {
        zoom([from, to]);
      }
    };
    canvas.onlostpointercapture = () => { dragFrom = null; selection.hidden = true; };
    canvas.onpointerleave = () => { byId('tip').hidden = true; };
    canvas.ondblclick = byId('unzoom').onclick = () => zoom(this.whole);
    new ResizeObserver(() => canvas.clientWidth !== this.width && this.draw()).observe(canvas);
    matchMedia('(prefers-color-scheme: dark)').onchange = () => this.draw();
  }
}
