// Charts, and reading a moment from them with a pointer, a finger or the keyboard.
const CHART_WIDTH = 1000;
const CHART_HEIGHT = 40;

// An axis has `times` between `since` and `until`. With a `step`, each time is the middle of a step of that length.
const axisOfSamples = times => ({times, since: times[0], until: times.at(-1), step: 0, word: clock});

function axisOfSteps(since, until, count) {
  const step = (until - since) / count;
  const times = Array.from({length: count}, (_, at) => since + (at + 0.5) * step);
  return {times, since, until, step, word: until - since < 3 * 3600e3 ? clock : dayAndTime};
}

const shareAt = (axis, time) =>
  Math.min(1, Math.max(0, 1 - (axis.until - time) / Math.max(axis.until - axis.since, 1)));
const nearest = ({times}, time) =>
  times.reduce((best, each, at) => Math.abs(each - time) < Math.abs(times[best] - time) ? at : best, 0);

function unbrokenRuns(values) {
  const runs = [[]];
  values.forEach((value, at) => known(value) ? runs.at(-1).push(at) : runs.push([]));
  return runs.filter(run => run.length);
}

const topOf = (values, limit) => Math.max(limit ?? 0, ...values.filter(known), 1);

// The ground is hatched, and only time with readings is painted over, so that unknown never looks like zero.
function plot(axis, values, limit, pointedAt) {
  const top = topOf(values, limit);
  const x = time => (CHART_WIDTH * shareAt(axis, time)).toFixed(1);
  const y = at => (CHART_HEIGHT - 1 - (CHART_HEIGHT - 3) * values[at] / top).toFixed(1);
  const left = run => values.length === 1 ? 0 : x(axis.times[run[0]] - axis.step / 2);
  const right = run => x(axis.times[run.at(-1)] + axis.step / 2);
  const point = at => `L${x(axis.times[at])},${y(at)}`;
  const line = run => `M${left(run)},${y(run[0])}${run.map(point).join('')}H${right(run)}`;
  const runs = unbrokenRuns(values);
  const path = (name, draw) => svgElement('path', {class: name, d: runs.map(draw).join('')});
  const svg = svgElement('svg',
    {class: 'plot', viewBox: `0 0 ${CHART_WIDTH} ${CHART_HEIGHT}`, preserveAspectRatio: 'none'});
  svg.append(
    path('ground', run => `M${left(run)},0H${right(run)}V${CHART_HEIGHT}H${left(run)}Z`),
    path('area', run => `${line(run)}V${CHART_HEIGHT}H${left(run)}Z`), path('trace', line),
    svgElement('path', {class: 'cursor', d: known(pointedAt) ? `M${x(axis.times[pointedAt])},0V${CHART_HEIGHT}` : ''}));
  return svg;
}

// A small chart under its `figure` and `note`, which give way to the reading of a moment that is pointed at.
function chart({kind, label, format, figure, note, limit, values}, axis, at) {
  const isPast = known(at);
  return element('div', `chart ${kind}`,
    element('div', 'caption', `${label} `),
    element('div', 'reading', element('b', '', format(isPast ? values[at] : figure)), ' ',
            element('span', 'caption', isPast ? `${axis.word(axis.times[at])} ` : `${note || ''} `)),
    plot(axis, values, limit, at));
}

const scrubbers = new Map();
let pointed = null; // the `key` of a scrubber and a `time`, which stay as they are across refreshes

// Charts that share a cursor and one stop of the Tab key. `draw` gets the position that is pointed at, or null.
function scrubber(key, className, label, axis, draw) {
  const make = () => {
    const at = pointed?.key === key ? nearest(axis, pointed.time) : null;
    const made = element('div', `scrubber ${className}`, draw(at));
    return withAttributes(keyed(key, made), {
      tabindex: 0, role: 'slider', 'aria-label': label, 'aria-valuemin': 0, 'aria-valuemax': axis.times.length - 1,
      'aria-valuenow': at ?? axis.times.length - 1,
      'aria-valuetext': [...made.querySelectorAll('.chart, .readout')].map(part => part.textContent).join(', '),
    });
  };
  scrubbers.set(key, {axis, make});
  return make();
}

function pointAt(next) {
  const keys = [pointed?.key, next?.key];
  if (pointed?.key === next?.key && pointed?.time === next?.time) return;
  pointed = next;
  for (const old of document.querySelectorAll('.scrubber')) {
    if (keys.includes(old.dataset.key)) update(old, scrubbers.get(old.dataset.key).make());
  }
}

function followPointer(event) {
  const target = event.target.closest?.('.plot');
  if (!target) return pointAt(event.type === 'pointermove' && !pointed?.byMouse ? pointed : null);
  const {key} = target.closest('.scrubber').dataset;
  const {axis} = scrubbers.get(key);
  const box = target.getBoundingClientRect();
  const time = axis.since + (axis.until - axis.since) * (event.clientX - box.left) / box.width;
  pointAt({key, time: axis.times[nearest(axis, time)], byMouse: event.pointerType === 'mouse'});
}

function followKeys(event) {
  if (!event.target.matches?.('.scrubber') || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === 'Escape') return pointAt(null);
  const {key} = event.target.dataset;
  const {axis} = scrubbers.get(key);
  const last = axis.times.length - 1;
  const at = pointed?.key === key ? nearest(axis, pointed.time) : last + 1;
  const stride = event.shiftKey ? 10 : 1;
  const wanted = {ArrowLeft: at - stride, ArrowRight: at + stride, Home: 0, End: last}[event.key];
  if (!known(wanted)) return;
  event.preventDefault();
  pointAt({key, time: axis.times[Math.min(last, Math.max(0, wanted))]});
}

addEventListener('pointermove', followPointer);
addEventListener('pointerdown', followPointer);
addEventListener('keydown', followKeys);
addEventListener('pointercancel', () => pointAt(null)); // the finger went on to scroll the page
addEventListener('focusout', event => event.target.dataset?.key === pointed?.key && pointAt(null));
document.documentElement.addEventListener('pointerleave', () => pointed?.byMouse && pointAt(null));
