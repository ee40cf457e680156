// The chart of devices reporting over time. The band between its two lines is
// the devices that were not.

import { apiURL } from '../core/api.js';
import { h, patch, svg } from '../core/dom.js';
import { clock, count, moment } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { choices, failure } from './bits.js';

const minute = 60_000;
const windows = new Map([['10m', 10 * minute], ['1h', 60 * minute], ['6h', 360 * minute], ['24h', 1440 * minute]]);
const usualWindow = '1h';
const sampleGap = 10_000;

export class Trend {
  element = h('section.trend', { 'aria-label': 'Devices reporting over time' });

  #gateway;
  #samples;
  #pointer; // from 0 to 1 across the plot, while over it

  constructor(gateway, render) {
    this.#gateway = gateway;
    this.#samples = new Resource(gateway, render);
    const point = (event) => {
      const box = event.type === 'pointermove' && event.target.closest('.plot')?.getBoundingClientRect();
      this.#pointer = box ? (event.clientX - box.left) / box.width : undefined;
      render();
    };
    this.element.addEventListener('pointermove', point);
    this.element.addEventListener('pointerleave', point);
  }

  render(params, census) {
    const chosen = windows.has(params.window) ? params.window : usualWindow;
    this.#samples.want(apiURL('trend', { window: chosen }), sampleGap);
    const now = this.#gateway.now();
    const past = (this.#samples.value?.samples ?? []).map((s) => ({ ...s, time: Date.parse(s.time) }));
    const points = past.filter((p) => p.total > 0 && p.time < now && p.time >= now - windows.get(chosen));
    points.push({ time: now, reporting: census.reporting, total: census.total });

    const scale = fit(points, now);
    const distance = (p) => Math.abs(scale.x(p.time) - 100 * this.#pointer);
    const picked = this.#pointer !== undefined && points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    patch(this.element,
      h('header', h('h2', 'Reporting over time'), picked ? readout(picked, now) : legend(),
        choices('Time shown', [...windows.keys()].map((w) => [w, href('', { ...params, window: w === usualWindow ? '' : w }), w === chosen]))),
      this.#samples.error && !this.#samples.value ? failure('load the chart', this.#samples.error) : chart(points, scale, picked));
  }
}

const legend = () => h('span.legend', h('span.key.reporting', 'reporting'), h('span.key.total', 'all devices'));

function readout({ time, reporting, total }, now) {
  return h('span.legend', h('span', `${moment(time, now)} · `, h('b', count(reporting)), ` of ${count(total)}`));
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
    start, end: now, least,
    ticks: [...round.filter((n) => high - n >= (high - low) / 6), high],
    x: (time) => (100 * (time - start)) / (now - start),
    y: (n) => (100 * (high - n)) / (high - low),
  };
}

function chart(points, { start, end, least, ticks, x, y }, picked) {
  const line = (field) => points.map((p) => `${x(p.time).toFixed(2)},${y(p[field]).toFixed(2)}`);
  const [reporting, total] = [line('reporting'), line('total')];
  const latest = points.at(-1);
  const dot = picked || latest;
  const summary = `${count(latest.reporting)} of ${count(latest.total)} reporting; at least ${count(least)} since ${moment(start, end)}`;
  const label = (time) => clock(time).slice(0, end - start < 5 * minute ? 8 : 5);
  return h('div.chart', { role: 'img', 'aria-label': summary },
    h('div.levels', ticks.map((n) => h('span', { style: { top: `${y(n).toFixed(2)}%` } }, count(n)))),
    h('div.plot',
      svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none' },
        svg('path.rules', { d: ticks.map((n) => `M0,${y(n)}H100`).join('') }),
        svg('polygon.up', { points: [...reporting, '100,100', `${x(points[0].time).toFixed(2)},100`].join(' ') }),
        svg('polygon.gap', { points: [...total, ...reporting.toReversed()].join(' ') }),
        svg('polyline.total', { points: total.join(' ') }),
        svg('polyline.reporting', { points: reporting.join(' ') })),
      h('span.dot', { style: { left: `${x(dot.time).toFixed(2)}%`, top: `${y(dot.reporting).toFixed(2)}%` } })),
    h('div.times', [0, 1, 2, 3].map((i) => h('span', label(start + (i * (end - start)) / 3)))));
}
