'use strict';

// Figures, times and names as people read them.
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
const hours = orDash(seconds => (seconds / 3600).toFixed(1));
const energy = orDash(joules => `${(joules / 3.6e6).toFixed(2)} kWh`);
const clock = time => new Date(time).toLocaleTimeString([], {hourCycle: 'h23', timeStyle: 'medium'});
const isoTime = time => new Date(time).toISOString();
const DAY = new Intl.DateTimeFormat([], {weekday: 'short', day: 'numeric', month: 'short'});
const MINUTE = new Intl.DateTimeFormat([], {hourCycle: 'h23', timeStyle: 'short'});
const dayAndTime = time => {
  const date = new Date(time);
  const year = date.getFullYear();
  return `${DAY.format(date)}${Math.abs(Date.now() - date) > 180 * 86400e3 ? ` ${year}` : ''} ${MINUTE.format(date)}`;
};
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
const dotted = (...parts) => parts.filter(Boolean).join(' \u00b7 ');
const sum = values => values.length && values.every(known) ? values.reduce((a, b) => a + b) : null;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

// "0-3, 8"
function ranges(numbers) {
  const runs = [];
  for (const number of numbers) {
    runs.at(-1)?.[1] === number - 1 ? runs.at(-1)[1] = number : runs.push([number, number]);
  }
  return runs.map(([first, last]) => first === last ? first : `${first}\u2013${last}`).join(', ');
}

const gpuNames = indexes => `${indexes.length > 1 ? 'GPUs' : 'GPU'} ${ranges(indexes)}`;
const deviceOf = id => id.split('/')[0];

// These two take a process, a holder, an event or a job, which all have the same keys for whose work they are.
function workloadOf(work) {
  const job = work.slurm_job ?? work.slurm_sluid;
  if (job) return `job ${job}${work.slurm_step ? `.${work.slurm_step}` : ''}`;
  if (work.pod_name) return `pod ${work.pod_namespace ? `${work.pod_namespace}/` : ''}${work.pod_name}`;
  if (work.pod_uid) return `pod ${work.pod_uid.slice(0, 8)}`;
  return work.container_id ? `container ${work.container_id.slice(0, 12)}` : '';
}

function reportOf(work) {
  const job = work.slurm_job ?? work.slurm_sluid;
  if (job) return work.slurm_job_source === 'environment' ? null : {job}; // the history believes no mere claim
  if (work.pod_uid) return {pod: work.pod_uid};
  return work.container_id ? {container: work.container_id} : null;
}
