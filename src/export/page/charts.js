'use strict';

// Text reaches the page only as text nodes and attribute values, never as markup: other users choose some of it.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(child => child !== null && child !== false));
  return made;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const known = value => value !== null && value !== undefined;
const orDash = format => value => known(value) ? format(value) : '\u2013';
const percent = orDash(value => `${Math.round(value)}%`);
const celsius = orDash(value => `${Math.round(value)} \u00b0C`);
const watts = orDash(value => value < 1000 ? `${Math.round(value)} W` : `${(value / 1000).toFixed(2)} kW`);
const bytes = orDash(value => {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  const scaled = value / 1024 ** power;
  return `${scaled.toFixed(power > 2 && scaled < 100 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
});
const duration = orDash(seconds => {
  const [days, hours, minutes] = [seconds / 86400, seconds / 3600 % 24, seconds / 60 % 60].map(Math.floor);
  if (days) return `${days} d ${hours} h`;
  if (hours) return `${hours} h ${minutes} min`;
  return minutes ? `${minutes} min` : `${Math.round(seconds)} s`;
});

const CHART_WIDTH = 200;
const CHART_HEIGHT = 40;

// Runs of points. A missing reading leaves a gap and is not drawn as zero.
function unbrokenRuns(values, place) {
  const runs = [[]];
  values.forEach((value, at) => known(value) ? runs.at(-1).push(place(value, at)) : runs.push([]));
  return runs.filter(run => run.length);
}

// A reading with its history. Pointing at the chart shows the reading of that moment.
function chart({kind, label, format, now, missing, limit, limitWord, times, values}) {
  const top = Math.max(limit ?? 0, ...values.filter(known), 1);
  const span = Math.max(times.at(-1) - times[0], 1);
  const xOf = at => CHART_WIDTH * (1 - (times.at(-1) - times[at]) / span);
  const runs = unbrokenRuns(values, (value, at) => [xOf(at), CHART_HEIGHT - 1 - (CHART_HEIGHT - 3) * value / top]);
  const line = run => `M${run.map(point => point.map(n => n.toFixed(1))).join('L')}h0`;
  const area = run => `${line(run)}V${CHART_HEIGHT}H${run[0][0].toFixed(1)}Z`;

  const cursor = svgElement('path', {class: 'cursor'});
  const svg = svgElement('svg', {
    viewBox: `0 0 ${CHART_WIDTH} ${CHART_HEIGHT}`, preserveAspectRatio: 'none', role: 'img',
    'aria-label': `${label} over time`,
  });
  svg.append(svgElement('path', {class: 'area', d: runs.map(area).join('')}),
             svgElement('path', {class: 'trace', d: runs.map(line).join('')}), cursor);

  const figure = element('b');
  const note = element('span', 'caption');
  const showNow = () => {
    figure.textContent = format(now);
    note.textContent = !known(now) ? missing ?? '' : known(limit) && limitWord ? `${limitWord} ${format(limit)}` : '';
    cursor.setAttribute('d', '');
  };
  svg.onpointerleave = showNow;
  svg.onpointermove = event => {
    const box = svg.getBoundingClientRect();
    const x = CHART_WIDTH * (event.clientX - box.left) / box.width;
    const at = times.reduce((best, _, next) => Math.abs(xOf(next) - x) < Math.abs(xOf(best) - x) ? next : best, 0);
    figure.textContent = format(values[at]);
    note.textContent = new Date(times[at]).toLocaleTimeString();
    cursor.setAttribute('d', `M${xOf(at)},0V${CHART_HEIGHT}`);
  };
  showNow();
  return element('div', `chart ${kind}`, element('div', 'caption', label), element('div', 'clipped', figure, note), svg);
}
