// The node as it is now: the free GPUs, totals, health, and a card for each device.
const VERDICTS = ['skip', 'pass', 'warn', 'unknown', 'fail'];
const worst = results => VERDICTS[Math.max(0, ...results.map(result => VERDICTS.indexOf(result.verdict)))];
const isProblem = verdict => VERDICTS.indexOf(verdict) > 1;
const deviceMemory = (gpu, which) => gpu[`${known(gpu.partition) ? 'device_' : ''}memory_${which}_bytes`];
const indexesOf = gpus => gpus.map(gpu => gpu.index);
const pidOf = process => process.pid ?? process.local_pid;
const MOST_HOLDERS_ON_A_CARD = 8;

// Each GPU's fields with the monitor's judgement of it. Old data says nothing about what is free.
function judgedGpus(live, isOld) {
  const forgotten = isOld ? {occupancy: 'unknown', offered: false, objection: null} : {};
  return live.status.gpus.map((gpu, at) => ({...gpu, ...live.gpus[at], ...forgotten}));
}

const isAboutTaking = remark => ['queue', 'allocations'].includes(remark.topic);
const remarkLine = ({topic, text}) => element('p', 'remark', element('b', '', topic), `: ${text}`);

function showFree(live, gpus, isOld) {
  const offered = gpus.filter(gpu => gpu.offered);
  const having = occupancy => indexesOf(gpus.filter(gpu => gpu.occupancy === occupancy));
  const kinds = groupBy(offered, gpu =>
    dotted(gpu.name, known(gpu.memory_total_bytes) && bytes(gpu.memory_total_bytes)));
  const none = having('unknown').length ? 'None is known to be free' : having('free').length ? 'None to take' : 'None';
  byId('free').className = `panel ${offered.length ? 'free' : having('unknown').length ? 'unknown' : 'held'}`;
  patch(byId('offered'), isOld ? element('b', '', 'Not known') : !offered.length ? element('b', '', none) :
    [...kinds].map(([kind, alike]) =>
      element('div', '', element('b', '', gpuNames(indexesOf(alike))), ' ', element('span', 'muted', kind))));
  patch(byId('withheld'), !isOld && [
    ...[...groupBy(gpus.filter(gpu => gpu.objection), gpu => gpu.objection)].map(([objection, alike]) =>
      remarkLine({topic: gpuNames(indexesOf(alike)), text: objection})),
    ...live.remarks.filter(isAboutTaking).map(remarkLine),
    element('p', 'muted', dotted(...['held', 'unknown'].map(word =>
      having(word).length && `${word}: ${ranges(having(word))}`))),
  ]);
}

function showTotals(gpus, devices) {
  const leaders = [...devices.values()].map(leaderOf);
  const readings = read => leaders.map(read).filter(known);
  const over = (values, otherwise) =>
    values.length < leaders.length ? `on ${values.length} of ${counted(leaders.length, 'device')}` : otherwise;
  const count = occupancy => gpus.filter(gpu => gpu.occupancy === occupancy).length;
  const leastHeld = count('held') ? `\u2265 ${count('held')}` : '\u2013';
  const loads = readings(gpu => gpu.busy_percent);
  const used = readings(gpu => deviceMemory(gpu, 'used'));
  const heats = readings(gpu => gpu.temperature_c);
  const powers = readings(gpu => gpu.power_w);
  const of = (format, values) => known(sum(values)) ? `of ${format(sum(values))}` : '';
  patch(byId('totals'),
    total('GPUs held', count('unknown') ? leastHeld : String(count('held')), `of ${gpus.length}`),
    total('Mean load', percent(loads.length ? sum(loads) / loads.length : null), over(loads, '')),
    total('Hottest', celsius(heats.length ? Math.max(...heats) : null), over(heats, '')),
    total('Memory', bytes(sum(used)), over(used, of(bytes, leaders.map(gpu => deviceMemory(gpu, 'total'))))),
    total('Power', watts(sum(powers)), over(powers, of(watts, leaders.map(gpu => gpu.power_cap_w)))));
}

function showHealth({status, results, problems}) {
  const marks = {pass: '\u2713', warn: '!', fail: '\u2717', unknown: '?', skip: '\u2013'};
  const checks = [...groupBy(results, result => result.check)];
  const where = result => result.gpus.length ? gpuNames(result.gpus) : '';
  patch(byId('checks'), checks.map(([check, own]) => tag(worst(own), `${marks[worst(own)]} ${check}`)));
  patch(byId('results'), table([
    {heading: 'Verdict', cell: result => tag(result.verdict, result.verdict)},
    {heading: 'Check', cell: result => result.check},
    {heading: 'Where', cell: where},
    {heading: 'What it found', kind: 'prose', cell: result => result.message}], results));
  patch(byId('findings'),
    problems.map(one =>
      finding(one.verdict, one.verdict, [one.check, where(one)].filter(Boolean).join(', '), one.message, one.action)),
    status.errors.map(error => finding('unknown', 'error', '', error)),
    status.notes.map(note => finding('skip', 'note', '', note)));
}

// The one element of each GPU that says whether it is free.
const standing = (gpu, made) => withAttributes(made, {'data-gpu': gpu.index, 'data-occupancy': gpu.occupancy});
const toneOf = gpu => gpu.objection ? 'warn' : gpu.occupancy;

function partitionTile(gpu) {
  const fill = element('i');
  if (known(gpu.memory_used_bytes)) fill.style.width = `${100 * gpu.memory_used_bytes / gpu.memory_total_bytes}%`;
  return standing(gpu, element('div', `partition ${toneOf(gpu)}`,
    element('b', '', String(gpu.index)), ' ', gpu.objection ? 'free, but\u2026' : gpu.occupancy,
    element('div', 'caption', bytes(gpu.memory_used_bytes)), fill));
}

function holderLines(gpus, {status, keeps_history: hasReports}) {
  const here = new Set(indexesOf(gpus));
  const where = indexes => known(gpus[0].partition) &&
    element('b', '', `${ranges([...new Set(indexes)].sort((a, b) => a - b))}: `);
  const uses = status.processes.flatMap(process =>
    process.gpus.filter(use => here.has(use.index)).map(use => ({...use, process})));
  const whose = ({process, stray}) =>
    JSON.stringify([process.user, workloadOf(process), process.name, stray, process.alive || pidOf(process)]);
  const holders = [...groupBy(uses, whose)].map(([key, own]) =>
    ({key, own, memory: sum(own.map(use => use.memory_bytes))}));
  const largest = [...holders].sort((a, b) => b.memory - a.memory).slice(0, MOST_HOLDERS_ON_A_CARD);
  const shown = holders.filter(holder => largest.includes(holder)); // in an order that does not move with their memory
  const lines = shown.map(({key, own, memory}) => {
    const {process, stray} = own[0];
    const who = dotted(process.user ?? process.uid, process.name) || `PID ${pidOf(process) ?? 'unknown'}`;
    return keyed(key, element('div', 'holder',
      element('span', '', where(indexesOf(own)), who,
              workloadOf(process) && [' \u00b7 ', workloadLink(process, hasReports)],
              deadMark(process), stray && [' ', tag('warn', 'stray')]),
      element('span', 'muted', bytes(memory))));
  });
  if (shown.length < holders.length) {
    lines.push(element('div', 'muted', `and ${holders.length - shown.length} more, listed under Processes`));
  }
  // A whole GPU's objection stands in its tag, and a partition's tile has no room for it.
  const said = gpus.flatMap(({remarks, partition, objection, index}) =>
    present([remarks, known(partition) && objection]).map(text => ({text, index})));
  for (const [text, alike] of groupBy(said, one => one.text)) {
    lines.push(element('div', 'said', where(indexesOf(alike)), text));
  }
  const nobody = gpus.every(gpu => gpu.occupancy === 'free') ? 'No processes' : 'No processes in sight';
  return lines.length ? lines : [element('div', 'muted', nobody)];
}

// The partition whose sensors speak for the device.
const leaderOf = gpus => gpus.find(gpu => gpu.state === 'active') ?? gpus[0];

function deviceCharts(id, gpu, history) {
  const heatLimit = known(gpu.temperature_junction_c) ? gpu.temperature_junction_limit_c : gpu.temperature_edge_limit_c;
  const spec = (key, kind, label, format, {figure = gpu[key], limit, word}) => ({
    kind, label, format, figure, limit, values: history.devices[id]?.[key] ?? [],
    note: !known(figure) ? gpu.missing[key] : word && known(limit) && `${word} ${format(limit)}`,
  });
  return [
    spec('busy_percent', 'load', 'Load', percent, {limit: 100}),
    spec('memory_used_bytes', 'memory', gpu.shares_system_memory ? 'VRAM' : 'Memory', bytes,
         {figure: deviceMemory(gpu, 'used'), limit: deviceMemory(gpu, 'total'), word: 'of'}),
    spec('temperature_c', 'temperature', 'Temperature', celsius,
      {limit: heatLimit ?? 110, word: known(heatLimit) && 'limit'}),
    spec('power_w', 'power', 'Power', watts, {limit: gpu.power_cap_w, word: 'of'}),
  ];
}

function deviceCard(id, gpus, live, history) {
  const gpu = leaderOf(gpus);
  const name = gpuNames(indexesOf(gpus));
  const verdict = worst(live.results.filter(result => gpus.some(each => result.gpus.includes(each.index))));
  const state = gpus.find(each => each.state !== 'active')?.state;
  const badge = state ?? (isProblem(verdict) && `check: ${verdict}`);
  const isSplit = known(gpu.partition);
  const axis = axisOfSamples(history.times_ms);
  const charts = deviceCharts(id, gpu, history);
  return keyed(id, element('article', `panel device ${verdict}`,
    element('div', '',
      element('div', 'title', element('h3', '', name),
              element('span', 'tags', badge && tag(state ?? verdict, badge),
                      !isSplit && standing(gpu, tag(toneOf(gpu), gpu.objection ?? gpu.occupancy)))),
      element('div', 'caption', dotted(gpu.name, id, isSplit && gpu.compute_partition,
                                       known(gpu.core_clock_mhz) && `${gpu.core_clock_mhz}\u00a0MHz`))),
    scrubber(`now ${id}`, 'charts', `Readings of ${name} over time`, axis, at =>
      charts.map(one => chart(one, axis, at))),
    gpu.shares_system_memory && gpu.state === 'active' &&
      element('p', '', `Shares system memory: GTT ${bytes(gpu.gtt_used_bytes)} of ${bytes(gpu.gtt_total_bytes)}`),
    isSplit && element('div', 'partitions', gpus.map(partitionTile)),
    element('div', 'holders', holderLines(gpus, live))));
}

function showLive({live, history}, isOld) {
  const gpus = judgedGpus(live, isOld);
  const devices = groupBy(gpus, gpu => deviceOf(gpu.id));
  const span = duration((history.times_ms.at(-1) - history.times_ms[0]) / 1000);
  patch(byId('span'), devices.size ? `Charts show the last ${span}. Hatched time has no readings.` : 'None was found.');
  showFree(live, gpus, isOld);
  showTotals(gpus, devices);
  showHealth(live);
  patch(byId('devices'), [...devices].map(([id, own]) => deviceCard(id, own, live, history)));
  patch(byId('remarks'), live.remarks.filter(remark => !isAboutTaking(remark)).map(remarkLine));
  showProcesses(live);
}
