// Numbers, times and untrusted strings in the form that people read.

const numbers = new Intl.NumberFormat('en');

export const count = (n) => numbers.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

// Rounds down, so that 100% means all.
export function percent(value, digits = 2) {
  if (value === null || value === undefined) return '–';
  const scale = 10 ** digits;
  return `${Math.floor(value * scale + 1e-6) / scale}%`;
}

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${Number((n / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

const units = [
  [86_400, (n) => plural(n, 'day')],
  [3600, (n) => `${n} h`],
  [60, (n) => `${n} min`],
  [1, (n) => `${n} s`],
];

// Gives the largest unit, and the next if it is not zero.
export function duration(seconds) {
  const i = units.findIndex(([size]) => seconds >= size);
  if (i < 0) return '0 s';
  const [[size, large], [smallSize, small] = []] = units.slice(i);
  const rest = Math.floor((seconds % size) / smallSize);
  return large(Math.floor(seconds / size)) + (rest ? ` ${small(rest)}` : '');
}

// Keeps the fraction of a time that the config sets.
export const setting = (seconds) => (seconds < 60 ? `${seconds} s` : duration(seconds));

// Leaves out the seconds after the first minute, so that a column of these keeps still.
export function age(ms) {
  return duration(ms < 60_000 ? ms / 1000 : Math.floor(ms / 60_000) * 60);
}

const dateFormat = (options) => new Intl.DateTimeFormat('en-GB', options);
const clockFormat = dateFormat({ timeStyle: 'medium' });
const zonedFormat = dateFormat({ timeStyle: 'long' });
const fullFormat = dateFormat({ dateStyle: 'medium', timeStyle: 'long' });
const dayFormat = dateFormat({ day: 'numeric', month: 'short' });
const yearFormat = dateFormat({ dateStyle: 'medium' });
const dateOnlyFormat = dateFormat({ weekday: 'short', day: 'numeric', month: 'short', timeZone: 'UTC' });

export const clock = (time) => clockFormat.format(new Date(time));
export const zonedClock = (time) => zonedFormat.format(new Date(time));
export const fullTime = (time) => fullFormat.format(new Date(time));

// Names a date that is given as YYYY-MM-DD, or as its midnight in UTC.
export const dayName = (date) => dateOnlyFormat.format(new Date(date));

// Returns the date in a time zone as YYYY-MM-DD, which is how Swedish writes it.
export const dateIn = (timeZone, time) => new Intl.DateTimeFormat('sv', { timeZone }).format(new Date(time));

// Returns a time as a datetime-local field holds it.
export const localInput = (time) => new Date(time).toLocaleString('sv').slice(0, 16).replace(' ', 'T');

// Gives as much of the date as tells it from now.
export function moment(time, now) {
  const then = new Date(time);
  const today = new Date(now);
  if (then.toDateString() === today.toDateString()) return clock(then);
  if (Math.abs(today - then) > 300 * 86_400_000) return yearFormat.format(then);
  return `${dayFormat.format(then)} ${clock(then).slice(0, 5)}`;
}

// These characters would be unseen, or would reorder the text around them.
const hidden = /[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Default_Ignorable_Code_Point}]|(?! )\p{Z}|^ | $/gu;

// After a character of another script, joiners, variation selectors and the ideographic space are ordinary spelling.
const spelling = /^\P{ASCII}(?:\p{Join_Control}|\p{Variation_Selector}|\u3000)$/u;

export function visible(text) {
  const isSpelling = (c, at) => spelling.test(text.charAt(at - 1) + c);
  return text.replace(hidden, (c, at) => (isSpelling(c, at) ? c : `\\u{${c.codePointAt(0).toString(16)}}`));
}

export const attributeText = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

const reasons = new Map([
  ['strategy', 'Strategy’s answer'],
  ['shutdown', 'Gateway stopped'],
  ['restart', 'Gateway crashed'],
]);

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(visible(text)).replace(/[^.]$/, '$&.');
export const pairs = (object = {}) => Object.entries(object).map(([key, value]) => `${key}=${attributeText(value)}`);
export const reasonLabel = (reason) => reasons.get(reason) ?? capital(reason.replaceAll('_', ' '));
