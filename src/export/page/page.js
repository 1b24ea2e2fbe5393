const byId = id => document.getElementById(id);
const tag = (tone, text) => element('span', `tag ${tone}`, text);
const sum = values => values.length && values.every(known) ? values.reduce((a, b) => a + b) : null;
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
const VERDICTS = ['skip', 'pass', 'warn', 'unknown', 'fail'];
const worst = results => VERDICTS[Math.max(0, ...results.map(result => VERDICTS.indexOf(result.verdict)))];
const MOST_ROWS = 500;

let latest = null;
let order = {column: 0, direction: 1};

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
const deviceOf = gpu => gpu.id.split('/')[0];
const deviceMemory = (gpu, which) => gpu[`${known(gpu.partition) ? 'device_' : ''}memory_${which}_bytes`];
const memoryOf = process => process.total_memory_bytes;
const pidOf = process => process.pid ?? process.local_pid;

function workloadOf(process) {
  if (process.slurm_job || process.slurm_sluid) return `job ${process.slurm_job ?? process.slurm_sluid}`;
  if (process.pod_name) return `pod ${process.pod_namespace}/${process.pod_name}`;
  if (process.pod_uid) return `pod ${process.pod_uid.slice(0, 8)}`;
  return process.container_id ? `container ${process.container_id.slice(0, 12)}` : '';
}

function showTotals(status, devices) {
  const leaders = [...devices.values()].map(gpus => gpus[0]);
  const readings = read => leaders.map(read).filter(known);
  const over = (values, otherwise) =>
    values.length < leaders.length ? `on ${values.length} of ${counted(leaders.length, 'device')}` : otherwise;
  const total = (label, figure, note) =>
    element('div', 'panel total', element('div', 'caption', label), element('b', '', figure),
            element('span', 'caption', note));
  const inUse = new Set(status.processes.flatMap(process => process.gpus.map(use => use.index)));
  const leastInUse = inUse.size ? `\u2265 ${inUse.size}` : '\u2013';
  const loads = readings(gpu => gpu.busy_percent);
  const used = readings(gpu => deviceMemory(gpu, 'used'));
  const heats = readings(gpu => gpu.temperature_c);
  const powers = readings(gpu => gpu.power_w);
  const of = (format, values) => known(sum(values)) ? `of ${format(sum(values))}` : '';
  byId('totals').replaceChildren(
    total('GPUs in use', status.processes_complete ? String(inUse.size) : leastInUse, `of ${status.gpus.length}`),
    total('Mean load', percent(loads.length ? sum(loads) / loads.length : null), over(loads, '')),
    total('Memory', bytes(sum(used)), over(used, of(bytes, leaders.map(gpu => deviceMemory(gpu, 'total'))))),
    total('Hottest', celsius(heats.length ? Math.max(...heats) : null), over(heats, '')),
    total('Power', watts(sum(powers)), over(powers, of(watts, leaders.map(gpu => gpu.power_cap_w)))));
}

function showHealth(status, report) {
  const words = {pass: 'healthy', warn: 'warning', fail: 'failing', unknown: 'health unknown'};
  const marks = {pass: '\u2713', warn: '!', fail: '\u2717', unknown: '?', skip: '\u2013'};
  byId('verdict').replaceChildren(tag(report.verdict, words[report.verdict] ?? report.verdict));
  byId('checks').replaceChildren(...[...groupBy(report.results, result => result.check)].map(([check, results]) =>
    Object.assign(tag(worst(results), `${marks[worst(results)]} ${check}`),
                  {title: results.map(result => `${result.verdict}: ${result.message}`).join('\n')})));

  const finding = (tone, word, subject, message, action) =>
    element('div', `panel finding ${tone}`, tag(tone, word),
            element('div', '', element('b', '', subject), message, action ? element('div', 'muted', action) : null));
  const problems = report.results.filter(result => VERDICTS.indexOf(result.verdict) > 1)
    .sort((a, b) => VERDICTS.indexOf(b.verdict) - VERDICTS.indexOf(a.verdict));
  // A GPU that does not answer gives every check the same thing to say.
  const alike = groupBy(problems, result => JSON.stringify([result.verdict, result.gpus, result.message]));
  const subject = results =>
    [...results.map(result => result.check), ...results[0].gpus.length ? [gpuNames(results[0].gpus)] : []].join(', ');
  byId('findings').replaceChildren(
    ...[...alike.values()].map(results =>
      finding(results[0].verdict, results[0].verdict, subject(results), results[0].message, results[0].action)),
    ...status.errors.map(error => finding('unknown', 'error', 'reading', error)));
}

function partitionTile(gpu) {
  const fill = element('i');
  fill.style.height = `${known(gpu.memory_used_bytes) ? 100 * gpu.memory_used_bytes / gpu.memory_total_bytes : 0}%`;
  const tile = element('div', 'partition', fill, element('span', '', String(gpu.index)));
  tile.title = `GPU ${gpu.index} (${gpu.id}): ${bytes(gpu.memory_used_bytes)} of ${bytes(gpu.memory_total_bytes)}`;
  return tile;
}

function holdersLine(gpus, status) {
  const here = process => process.gpus.some(use => gpus.some(gpu => gpu.index === use.index));
  const nameOf = process =>
    [process.user, workloadOf(process) || process.name].filter(Boolean).join(' \u00b7 ') || `PID ${pidOf(process)}`;
  const names = [...new Set(status.processes.filter(here).map(nameOf))];
  const nobody = status.processes_complete ? 'No processes' : 'No processes in sight';
  const text = names.length > 1 ? `${names[0]} and ${names.length - 1} more` : names[0] ?? nobody;
  return Object.assign(element('div', `holders clipped ${names.length ? '' : 'muted'}`, text), {title: names.join('\n')});
}

function deviceCard(id, gpus, {status, report, history}) {
  const gpu = gpus[0];
  const verdict = worst(report.results.filter(result => gpus.some(each => result.gpus.includes(each.index))));
  const state = gpus.find(each => each.state !== 'active')?.state;
  const badge = state ?? (VERDICTS.indexOf(verdict) > 1 ? verdict : null);
  const chartOf = (key, options) => chart({
    now: gpu[key], missing: gpu.missing[key], times: history.times_ms, values: history.devices[id]?.[key] ?? [],
    ...options,
  });
  const heatLimit = known(gpu.temperature_junction_c) ? gpu.temperature_junction_limit_c : gpu.temperature_edge_limit_c;
  const facts = [id, gpus.length > 1 && gpu.compute_partition, known(gpu.core_clock_mhz) && `${gpu.core_clock_mhz} MHz`];
  return element('article', `panel device ${verdict}`,
    element('div', '',
      element('div', 'title', element('h3', '', gpuNames(gpus.map(each => each.index))),
              element('span', 'clipped', gpu.name ?? ''), badge && tag(badge, badge)),
      element('div', 'caption', facts.filter(Boolean).join(' \u00b7 '))),
    element('div', 'charts',
      chartOf('busy_percent', {kind: 'load', label: 'Load', format: percent, limit: 100}),
      chartOf('memory_used_bytes', {kind: 'memory', label: 'Memory', format: bytes, now: deviceMemory(gpu, 'used'),
                                    limit: deviceMemory(gpu, 'total'), limitWord: 'of'}),
      chartOf('temperature_c', {kind: 'temperature', label: 'Temperature', format: celsius, limit: heatLimit ?? 110,
                                limitWord: known(heatLimit) && 'limit'}),
      chartOf('power_w', {kind: 'power', label: 'Power', format: watts, limit: gpu.power_cap_w, limitWord: 'of'})),
    known(gpu.partition) && element('div', '', element('div', 'caption', 'Memory of each partition'),
                                    element('div', 'partitions', ...gpus.map(partitionTile))),
    holdersLine(gpus, status));
}

const COLUMNS = [
  {heading: 'GPU', key: p => p.gpus[0]?.index, cell: p => [ranges(p.gpus.map(use => use.index)),
    p.gpus.some(use => use.stray) && tag('warn', `stray on ${ranges(p.gpus.filter(u => u.stray).map(u => u.index))}`)]},
  {heading: 'PID', number: true, key: pidOf},
  {heading: 'User', key: p => p.user ?? p.uid},
  {heading: 'Name', key: p => p.name, cell: p => [p.name ?? '\u2013', p.alive === false && tag('fail', 'ended')]},
  {heading: 'Job, pod or container', key: workloadOf},
  {heading: 'GPU memory', number: true, key: memoryOf, cell: p => [bytes(memoryOf(p))]},
  {heading: 'Running for', number: true, key: p => p.age_s, cell: p => [duration(p.age_s)]},
];

function showProcesses({processes, processes_complete: complete}) {
  const wanted = byId('filter').value.trim().toLowerCase();
  const matches = p => [pidOf(p), p.user, p.name, workloadOf(p)].join(' ').toLowerCase().includes(wanted);
  const key = p => COLUMNS[order.column].key(p) ?? (COLUMNS[order.column].number ? -1 : '');
  const rows = processes.filter(matches).sort((a, b) => order.direction * ((key(a) > key(b)) - (key(a) < key(b))));
  const shown = rows.slice(0, MOST_ROWS);
  byId('process-count').textContent = (shown.length < processes.length ? `${shown.length} of ` : '') +
    processes.length + (complete ? '' : ', and others may be hidden from the monitor');
  byId('processes').replaceChildren(...shown.map(process => element('tr', '', ...COLUMNS.map(column =>
    element('td', column.number && 'number', ...column.cell?.(process) ?? [String(column.key(process) ?? '\u2013')])))));
  [...byId('columns').children].forEach((heading, column) => heading.setAttribute(
    'aria-sort', column !== order.column ? 'none' : order.direction > 0 ? 'ascending' : 'descending'));
}

function show(data) {
  const {status, report, history} = data;
  const devices = groupBy(status.gpus, deviceOf);
  document.title = `${report.verdict === 'pass' ? '' : `[${report.verdict}] `}${status.host} \u00b7 gpuward`;
  byId('host').textContent = status.host;
  byId('simulated').hidden = !status.simulated;
  byId('freshness').textContent = `sampled at ${new Date(status.time).toLocaleTimeString()}`;
  byId('span').textContent = !devices.size ? 'none found' :
    `charts show the last ${duration((history.times_ms.at(-1) - history.times_ms[0]) / 1000)}`;
  showTotals(status, devices);
  showHealth(status, report);
  byId('devices').replaceChildren(...[...devices].map(([id, gpus]) => deviceCard(id, gpus, data)));
  showProcesses(status);
  byId('main').hidden = false;
}

async function fetchJson(path) {
  const reply = await fetch(path, {signal: AbortSignal.timeout(10000)});
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

async function refresh() {
  let problem = null;
  try {
    if (!document.hidden || !latest) {
      const [status, report, history] = await Promise.all(['api/status', 'api/checks', 'api/history'].map(fetchJson));
      const busyReading = !getSelection().isCollapsed; // redrawing would take the selection away
      if (!busyReading) show(latest = {status, report, history});
    }
  } catch (error) {
    problem = error.message;
  }
  byId('outage').hidden = !problem;
  byId('outage').textContent = problem ? `No current data from the monitor: ${problem}` : '';
  for (const id of ['main', 'verdict']) byId(id).classList.toggle('stale', Boolean(problem));
  setTimeout(refresh, 1000 * Math.min(5, Math.max(1, latest?.history.interval_s ?? 1)));
}

function followTheme() {
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  const setDark = dark => {
    document.documentElement.classList.toggle('dark', dark);
    byId('theme').textContent = dark ? 'Light' : 'Dark';
  };
  setDark(prefersDark.matches);
  prefersDark.onchange = () => setDark(prefersDark.matches);
  byId('theme').onclick = () => setDark(!document.documentElement.classList.contains('dark'));
}

byId('columns').append(...COLUMNS.map(({heading, number}, column) => {
  const onclick = () => {
    order = {column, direction: order.column === column ? -order.direction : number ? -1 : 1};
    showProcesses(latest.status);
  };
  return element('th', number && 'number', Object.assign(element('button', '', heading), {onclick}));
}));
byId('filter').oninput = () => showProcesses(latest.status);
followTheme();
refresh();
