// The chart of devices reporting over time. The band between its two lines is
// the devices that were not, and a break is time in which the gateway did not run.

import { apiURL } from '../core/api.js';
import { h, patch, svg } from '../core/dom.js';
import { clock, count, moment } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { choices, failure } from './bits.js';
import { refined } from './filters.js';

const minute = 60_000;
const windows = new Map([
  ['10m', ['10 min', 10 * minute]],
  ['1h', ['1 h', 60 * minute]],
  ['6h', ['6 h', 360 * minute]],
  ['24h', ['24 h', 1440 * minute]],
]);
const usualWindow = '1h';

// The gateway has a sample for each sampleGap, and sends at most mostSamples of them.
const sampleGap = 10_000;
const mostSamples = 360;

export class Trend {
  element = h('section.trend', { 'aria-label': 'Devices reporting over time' });

  #gateway;
  #samples;

  // The pointer runs from 0 to 1 across the plot, and is undefined while nothing is pointed at.
  #pointer;

  constructor(gateway) {
    this.#gateway = gateway;
    this.#samples = new Resource(gateway);
    const pointAt = (share) => {
      this.#pointer = share;
      gateway.render();
    };
    const follow = (event) => {
      const box = event.target.closest('.plot')?.getBoundingClientRect();
      pointAt(box && (event.clientX - box.left) / box.width);
    };
    this.element.addEventListener('pointermove', follow);
    this.element.addEventListener('pointerdown', follow);
    this.element.addEventListener('pointerleave', (event) => event.pointerType !== 'touch' && pointAt(undefined));
    this.element.addEventListener('focusout', () => pointAt(undefined));
    this.element.addEventListener('keydown', (event) => {
      const step = { ArrowLeft: -0.02, ArrowRight: 0.02 }[event.key];
      if (step) pointAt(Math.min(1, Math.max(0, (this.#pointer ?? 1) + step)));
    });
  }

  render(params) {
    const chosen = windows.has(params.window) ? params.window : usualWindow;
    const [, length] = windows.get(chosen);
    const resolution = Math.max(sampleGap, length / mostSamples);
    const samples = this.#samples.want(apiURL('trend', { window: chosen }), resolution)?.samples ?? [];
    const now = this.#gateway.now();
    const { reporting, total } = this.#gateway.status.devices;
    const past = samples.map((sample) => ({ ...sample, time: Date.parse(sample.time) }));
    const points = [...past.filter((p) => p.total > 0 && p.time < now && p.time >= now - length), { time: now, reporting, total }];

    const scale = fit(points, now);
    const distance = (p) => Math.abs(scale.x(p.time) - 100 * this.#pointer);
    const picked = this.#pointer !== undefined && points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const option = ([key, [label]]) => [label, refined({ window: key === usualWindow ? '' : key }), key === chosen];
    const { error, value } = this.#samples;
    patch(
      this.element,
      h('header', h('h2', 'Reporting over time'), picked ? readout(picked, now) : legend(), choices('Time shown', [...windows].map(option))),
      error && !value ? failure('load the chart', error) : chart(runs(points, 2.5 * resolution), scale, picked),
    );
  }
}

const legend = () => h('span.legend', h('span.key.reporting', 'reporting'), h('span.key.total', 'all devices'));

function readout({ time, reporting, total }, now) {
  return h('span.legend', { role: 'status' }, h('span', `${moment(time, now)} · `, h('b', count(reporting)), ` of ${count(total)}`));
}

// Splits the points where samples are missing. The last point is the present, which needs no sample.
function runs(points, longestGap) {
  const all = [];
  for (const [i, point] of points.entries()) {
    const gap = point.time - points[i - 1]?.time;
    if (i === 0 || gap > (i === points.length - 1 ? 2 : 1) * longestGap) all.push([]);
    all.at(-1).push(point);
  }
  return all;
}

// The scale fits the data, or 500 lost among 100,000 would not show. Both axes run from 0 to 100.
function fit(points, now) {
  const start = Math.min(points[0].time, now - minute);
  const least = Math.min(...points.map((p) => p.reporting));
  const most = Math.max(...points.map((p) => p.total));
  const rough = Math.max(most - least, 2) / 3;
  const magnitude = Math.max(1, 10 ** Math.floor(Math.log10(rough)));
  const step = [1, 2, 5, 10].map((n) => n * magnitude).find((n) => n >= rough);
  const high = Math.max(most, 1);
  const low = Math.max(0, Math.floor((least - step / 4) / step)) * step;
  const round = Array.from({ length: Math.ceil((high - low) / step) }, (_, i) => low + i * step);
  return {
    start,
    end: now,
    least,
    ticks: [...round.filter((n) => high - n >= (high - low) / 6), high],
    x: (time) => (100 * (time - start)) / (now - start),
    y: (n) => (100 * (high - n)) / (high - low),
  };
}

function shapes(run, { x, y }) {
  const line = (field) => run.map((p) => `${x(p.time).toFixed(2)},${y(p[field]).toFixed(2)}`);
  const [reporting, total] = [line('reporting'), line('total')];
  const floor = [run.at(-1), run[0]].map((p) => `${x(p.time).toFixed(2)},100`);
  return [
    svg('polygon.up', { points: [...reporting, ...floor].join(' ') }),
    svg('polygon.gap', { points: [...total, ...reporting.toReversed()].join(' ') }),
    svg('polyline.total', { points: total.join(' ') }),
    svg('polyline.reporting', { points: reporting.join(' ') }),
  ];
}

function chart(allRuns, scale, picked) {
  const { start, end, least, ticks, x, y } = scale;
  const latest = allRuns.at(-1).at(-1);
  const dot = picked || latest;
  const summary = `${count(latest.reporting)} of ${count(latest.total)} reporting; at least ${count(least)} since ${moment(start, end)}`;
  const label = (third) => h('span', clock(start + (third * (end - start)) / 3).slice(0, end - start < 5 * minute ? 8 : 5));
  const rules = svg('path.rules', { d: ticks.map((n) => `M0,${y(n)}H100`).join('') });
  return h(
    'div.chart',
    { role: 'img', 'aria-label': summary, tabindex: 0 },
    h(
      'div.levels',
      ticks.map((n) => h('span', { style: { top: `${y(n).toFixed(2)}%` } }, count(n))),
    ),
    h(
      'div.plot',
      svg(
        'svg',
        { viewBox: '0 0 100 100', preserveAspectRatio: 'none' },
        rules,
        allRuns.map((run) => shapes(run, scale)),
      ),
      h('span.dot', { style: { left: `${x(dot.time).toFixed(2)}%`, top: `${y(dot.reporting).toFixed(2)}%` } }),
    ),
    h('div.times', [0, 1, 2, 3].map(label)),
  );
}
