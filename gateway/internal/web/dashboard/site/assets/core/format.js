// Numbers, times and untrusted strings in the form that people read.

const numbers = new Intl.NumberFormat('en');

export const count = (n) => numbers.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

// Rounds down, so that 100% means all.
export function percent(value, digits = 2) {
  if (value === null) return '–';
  const scale = 10 ** digits;
  return `${Math.floor(value * scale + 1e-6) / scale}%`;
}

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${Number((n / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

const units = [['d', 86_400], ['h', 3600], ['m', 60], ['s', 1]];

// The largest unit, and the next if it is not zero.
export function duration(seconds) {
  const whole = Math.floor(seconds);
  const i = units.findIndex(([, size]) => whole >= size);
  if (i < 0) return '0s';
  const [[unit, size], [smallUnit, smallSize] = []] = units.slice(i);
  const rest = Math.floor((whole % size) / smallSize);
  return `${count(Math.floor(whole / size))}${unit}${rest ? ` ${rest}${smallUnit}` : ''}`;
}

// For what the config sets, where 1.5s is not 1s.
export const setting = (seconds) => (seconds < 60 ? `${seconds}s` : duration(seconds));

// Without seconds after the first minute, so that a column of these keeps still.
export function age(ms) {
  return duration(ms < 60_000 ? ms / 1000 : Math.floor(ms / 60_000) * 60);
}

const dateFormat = (options) => new Intl.DateTimeFormat('en-GB', options);
const clockFormat = dateFormat({ timeStyle: 'medium' });
const zonedFormat = dateFormat({ timeStyle: 'long' });
const fullFormat = dateFormat({ dateStyle: 'medium', timeStyle: 'long' });
const dayFormat = dateFormat({ day: 'numeric', month: 'short' });
const yearFormat = dateFormat({ dateStyle: 'medium' });
const utcDayFormat = dateFormat({ day: 'numeric', month: 'short', timeZone: 'UTC' });

export const clock = (time) => clockFormat.format(new Date(time));
export const zonedClock = (time) => zonedFormat.format(new Date(time));
export const fullTime = (time) => fullFormat.format(new Date(time));
export const utcDay = (date) => utcDayFormat.format(new Date(date));

// As much of the date as tells it from now.
export function moment(time, now) {
  const then = new Date(time);
  const today = new Date(now);
  if (then.toDateString() === today.toDateString()) return clock(then);
  if (Math.abs(today - then) > 300 * 86_400_000) return yearFormat.format(then);
  return `${dayFormat.format(then)} ${clock(then).slice(0, 5)}`;
}

// What would be unseen, or would reorder the text around it.
const hidden = /[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Default_Ignorable_Code_Point}]|(?! )\p{Z}|^ | $/gu;

export function visible(text) {
  return text.replace(hidden, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}

export const attributeText = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

const reasons = new Map([
  ['strategy', 'Strategy’s answer'],
  ['overloaded', 'Gateway overloaded'],
  ['shutdown', 'Gateway stopped'],
  ['restart', 'Gateway crashed'],
]);

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const reasonLabel = (reason) => reasons.get(reason) ?? capital(reason.replaceAll('_', ' '));
