// A period of the past: who held each GPU, its readings, the faults, and what was not recorded.
const READINGS = {
  load: {key: 'busy_percent', label: 'Load', format: percent, limit: () => 100},
  memory: {key: 'memory_used_bytes', label: 'Memory', format: bytes, limit: gpu => gpu.memory_total_bytes},
  power: {key: 'power_w', label: 'Power', format: watts, limit: () => null},
};
const MOST_LANES = 4;
const USER_COLOURS = 8;
const MOST_PAST_ROWS = 200;

const chosenReading = () => Object.hasOwn(READINGS, chosen().chart ?? '') ? chosen().chart : 'load';
const concerns = (item, id) => item.ids.some(other => other === id || other === deviceOf(id) || deviceOf(other) === id);
const usersOf = holder => holder.users.join(', ');
const holderText = holder => dotted(usersOf(holder), workloadOf(holder), holder.allocation && 'allocated');
const spanOf = (item, until) => [Date.parse(item.start), item.end ? Date.parse(item.end) : until];
const wordsOfPast = item => [
  ...item.users ?? [item.user], workloadOf(item), item.pod_uid, item.container_id, item.allocation && 'allocated',
  item.message, item.check, item.verdict];

// A GPU that has gone has no number, and is named by its id.
function namesOf(ids, gpus) {
  const indexOf = id => gpus.find(gpu => gpu.id === id)?.index;
  const indexes = ids.map(indexOf).filter(known).sort((a, b) => a - b);
  return [...indexes.length ? [gpuNames(indexes)] : [], ...ids.filter(id => !known(indexOf(id)))].join(', ');
}

const latestOf = items => items.slice(-MOST_PAST_ROWS).reverse();
const howMany = (shown, all) => !all.length ? 'None is on record.' :
  shown.length > MOST_PAST_ROWS ? `The latest ${MOST_PAST_ROWS} of ${shown.length}` :
  shown.length < all.length ? `${shown.length} of ${all.length}` : '';

const holderTable = (holders, gpus) => table([
  {heading: 'GPU', cell: holder => namesOf(holder.ids, gpus)},
  {heading: 'User', cell: usersOf},
  {heading: 'Job, pod or container', kind: 'prose', cell: holder => workloadLink(holder) || 'no job'},
  {heading: 'From', lead: 'from', cell: holder => dayAndTime(holder.start)},
  {heading: 'For', lead: 'for', kind: 'number', cell: holder =>
    duration((spanOf(holder, Date.now())[1] - Date.parse(holder.start)) / 1000) + (holder.end ? '' : ' so far')},
  {heading: 'Peak memory', kind: 'number', cell: holder =>
    holder.allocation ? 'allocated' : bytes(holder.peak_memory_bytes)}], latestOf(holders));

const eventTable = (events, gpus) => table([
  {heading: 'When', cell: event => dayAndTime(event.time)},
  {heading: 'Kind', cell: event =>
    isProblem(event.verdict) ? tag(event.verdict, event.verdict) : tag('', event.kind.replace('_', ' '))},
  {heading: 'Where', cell: event => namesOf(event.ids, gpus)},
  {heading: 'What happened', kind: 'prose', cell: event =>
    event.message + (event.count > 1 ? ` (${event.count} times)` : '')},
  {heading: 'Whose work', kind: 'prose', cell: event =>
    [event.user, event.user && workloadOf(event) && ' \u00b7 ', workloadLink(event)]}], latestOf(events));

const gapSection = (gaps, gpus) => gaps.length > 0 &&
  section('Not recorded', 'No monitor ran then, or it could not see the processes.', table([
    {heading: 'From', lead: 'from', cell: gap => dayAndTime(gap.start)},
    {heading: 'For', lead: 'for', cell: gap => duration((Date.parse(gap.end) - Date.parse(gap.start)) / 1000)},
    {heading: 'Where', kind: 'prose', cell: gap => namesOf(gap.ids, gpus)}], latestOf(gaps)));

function placed(made, axis, start, end = null) {
  made.style.left = `${(100 * shareAt(axis, start)).toFixed(2)}%`;
  if (known(end)) made.style.width = `${(100 * (shareAt(axis, end) - shareAt(axis, start))).toFixed(2)}%`;
  return made;
}

// Up to seven round times of the reader's zone.
function timeScale(axis) {
  const span = axis.until - axis.since;
  const minutes = [1, 2, 5, 10, 30, 60, 120, 240, 720, 1440, 2880, 7200].find(each => span / (each * 60e3) <= 7);
  const step = minutes ? minutes * 60e3 : 86400e3 * Math.ceil(span / 7 / 86400e3);
  const offset = time => new Date(time).getTimezoneOffset() * 60e3;
  const ticks = [];
  for (let local = Math.ceil((axis.since - offset(axis.since)) / step) * step; ; local += step) {
    const time = local + offset(local + offset(local));
    if (time >= axis.until - span / 12) return element('div', 'scale caption', ticks);
    const label = (local % 86400e3 ? MINUTE : DAY).format(time);
    ticks.push(placed(element('span', shareAt(axis, time) > 0.75 && 'late', label), axis, time));
  }
}

// Holders that overlap get lanes of their own. One that the filter leaves out stays grey, or its GPU would look idle.
function lanesOf(holders, axis, colourOf) {
  const matches = filterBy(wordsOfPast);
  const lanes = [{end: -Infinity, bars: []}];
  for (const holder of holders) {
    const [start, end] = spanOf(holder, axis.until);
    if (lanes.every(lane => lane.end > start) && lanes.length < MOST_LANES) lanes.push({end: -Infinity, bars: []});
    const lane = lanes.find(each => each.end <= start) ?? lanes.at(-1);
    const look = !matches(holder) ? 'other' : holder.allocation ? 'allocated' : colourOf(holder);
    const hasRoom = look !== 'other' && shareAt(axis, end) - shareAt(axis, start) > 0.02;
    const bar = element('a', `bar ${look}`, hasRoom && holderText(holder));
    withAttributes(bar, {href: reportOf(holder) && addressOf(reportOf(holder)), tabindex: -1});
    lane.bars.push(placed(bar, axis, start, end));
    lane.end = Math.max(lane.end, end);
  }
  return lanes.map(lane => element('div', 'lane', lane.bars));
}

function summaryOf(values, {key, format}) {
  const readings = values.filter(known);
  if (!readings.length) return 'no readings';
  return key === 'memory_used_bytes' ? `peak ${format(Math.max(...readings))}` :
    `mean ${format(sum(readings) / readings.length)}`;
}

// `past` is null for readings from the monitor's memory, which has no holders.
function timelineRow(name, gpu, axis, past, colourOf) {
  const reading = READINGS[chosenReading()];
  const values = gpu[reading.key];
  const [holders, gaps] =
    [past?.holders, past?.gaps].map(items => (items ?? []).filter(item => concerns(item, gpu.id)));
  const events = (past?.events ?? []).filter(event => event.kind === 'reboot' || concerns(event, gpu.id));
  const story = at => {
    const [start, end] = [axis.times[at] - axis.step / 2, axis.times[at] + axis.step / 2];
    const isThen = item => spanOf(item, axis.until)[0] <= end && spanOf(item, axis.until)[1] >= start;
    const there = [...new Set(holders.filter(isThen).map(holderText))];
    return dotted(axis.word(axis.times[at]), reading.format(values[at]), there.slice(0, 4).join('; '),
      there.length > 4 && `and ${there.length - 4} more`,
      gaps.some(isThen) ? 'not recorded' : past && !there.length && 'nobody',
      ...events.filter(event => isThen({start: event.time, end: event.time})).map(event => event.message));
  };
  const scale = `scale 0\u2013${reading.format(topOf(values, reading.limit(gpu)))}`;
  const markOf = event => event.kind === 'reboot' ? 'reboot' : isProblem(event.verdict) ? event.verdict : 'skip';
  return scrubber(`past ${gpu.id}`, `row ${chosenReading()}`, `${name} over time`, axis, at => [
    element('div', 'readout', element('b', '', name), ' ', known(at) ? element('span', '', story(at)) :
      element('span', 'muted', dotted(summaryOf(values, reading), values.some(known) && scale))),
    element('div', 'strip',
      past && lanesOf(holders, axis, colourOf), plot(axis, values, reading.limit(gpu), at),
      gaps.map(gap => placed(element('i', 'gap'), axis, ...spanOf(gap))),
      events.map(event => placed(element('i', `mark ${markOf(event)}`), axis, Date.parse(event.time))))]);
}

function timeline(title, axis, rows, legend) {
  const choices = Object.entries(READINGS).map(([name, {label}]) =>
    link({...chosen(), chart: name}, label, name === chosenReading()));
  return keyed('timeline', element('section', '',
    element('div', 'heading', element('h2', '', title),
            element('span', 'muted', `${dayAndTime(axis.since)} to ${dayAndTime(axis.until)}`),
            withAttributes(element('nav', 'choices last', choices), {'aria-label': 'Reading'})),
    element('div', 'panel timeline', timeScale(axis), rows, element('div', 'legend caption', legend))));
}

const legendItem = (look, text) => element('span', '', element('i', look), text);

function pastView({past, series}) {
  const {gpus} = series;
  const axis = axisOfSteps(Date.parse(past.since), Date.parse(past.until), gpus[0]?.busy_percent.length ?? 1);
  const users = [...new Set(past.holders.map(usersOf))].sort();
  const colourOf = holder => `user${users.indexOf(usersOf(holder)) % USER_COLOURS}`;
  const [holders, events] = [past.holders, past.events].map(items => items.filter(filterBy(wordsOfPast)));
  const rows = gpus.map(gpu => timelineRow(namesOf([gpu.id], gpus), gpu, axis, past, colourOf));
  return [
    timeline('Who held each GPU', axis, rows, [
      ...users.slice(0, USER_COLOURS).map((user, at) => legendItem(`bar user${at}`, user || 'unknown user')),
      legendItem('bar allocated', 'allocated'), legendItem('gap', 'not recorded'), legendItem('mark fail', 'failure'),
      legendItem('mark warn', 'warning'), legendItem('mark skip', 'other event'), legendItem('mark reboot', 'reboot')]),
    section('Faults and events', howMany(events, past.events), eventTable(events, gpus)),
    section('Holders', howMany(holders, past.holders), holderTable(holders, gpus)),
    gapSection(past.gaps, gpus),
  ];
}

function memoryView({live, history}) {
  const axis = axisOfSamples(history.times_ms);
  const devices = [...groupBy(live.status.gpus, gpu => deviceOf(gpu.id))].filter(([id]) => history.devices[id]);
  const rows = devices.map(([id, gpus]) => {
    const series = {id, memory_total_bytes: deviceMemory(gpus[0], 'total'), ...history.devices[id]};
    return timelineRow(gpuNames(indexesOf(gpus)), series, axis, null);
  });
  return [timeline('In the monitor\u2019s memory', axis, rows, [legendItem('gap', 'no readings')])];
}
