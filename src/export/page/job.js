// One job's report, from the JSON of `gpuward job`.
function jobFigures(job) {
  const why = key => known(job[key]) ? '' : job.shared ? 'its GPUs were shared' : 'not recorded';
  const allocated = job.allocated_ids.length > 0 && `of ${job.allocated_ids.length} allocated`;
  return element('div', 'totals',
    total('GPUs used', known(job.gpu_seconds) ? String(job.ids.length) : '\u2013', allocated),
    total('GPU-hours', hours(job.gpu_seconds), !known(job.gpu_seconds) && 'not recorded'),
    total('Mean load', percent(job.mean_busy_percent),
          known(job.idle_percent) ? `idle ${percent(job.idle_percent)} of the time` : why('mean_busy_percent')),
    total('Peak memory', bytes(job.peak_memory_bytes)),
    total('Energy', energy(job.energy_j), why('energy_j')));
}

function jobGpuCard(gpu, job, [since, until]) {
  const axis = axisOfSteps(since, until, gpu.busy_percent.length);
  const name = namesOf([gpu.id], job.gpus);
  const peak = values => values.some(known) ? Math.max(...values.filter(known)) : null;
  const memory = (label, values, figure) => ({
    kind: 'memory', label, format: bytes, values, figure, limit: gpu.memory_total_bytes,
    note: known(gpu.memory_total_bytes) && `of ${bytes(gpu.memory_total_bytes)}`,
  });
  const charts = [
    {kind: 'load wide', label: 'Its load', format: percent, values: gpu.busy_percent, figure: gpu.mean_busy_percent,
     note: known(gpu.mean_busy_percent) ? 'mean' : 'not known', limit: 100},
    memory('Its memory, at most', gpu.memory_bytes, gpu.peak_memory_bytes),
    memory('Everyone\u2019s, at most', gpu.memory_used_bytes, peak(gpu.memory_used_bytes)),
  ];
  return keyed(gpu.id, element('article', 'panel device',
    element('div', 'title', element('h3', '', name), element('span', 'muted', rankText(gpu)),
      element('span', 'tags', gpu.used === false && tag('warn', 'not used'),
              gpu.throttled_percent >= 1 && tag('warn', `throttled ${percent(gpu.throttled_percent)}`))),
    scrubber(`job ${gpu.id}`, 'charts', `The job on ${name} over time`, axis, at =>
      charts.map(one => chart(one, axis, at)))));
}

function jobView({job}) {
  const since = Date.parse(job.start);
  const until = job.end ? Date.parse(job.end) : since + 1000 * job.duration_s;
  const margin = Math.max(60e3, (until - since) / 20);
  const around = {since: isoTime(since - margin), until: job.end && isoTime(until + margin)};
  const stillThere = job.end ? '' : `, and still there at ${MINUTE.format(until)}`;
  const when = !known(job.duration_s) ? `Ended ${dayAndTime(until)}; its start is not known` :
    `${duration(job.duration_s)} from ${dayAndTime(since)}${stillThere}`;
  const conclusions = job.conclusions.map(({suspected, message}) =>
    finding(suspected ? 'warn' : 'fail', suspected ? 'suspected' : 'found', '', message.replace(/^Suspected: /, '')));
  const noCause = job.has_readings ? 'The GPUs show no cause of trouble.' : 'There are no samples of its time.';
  return [
    section([workloadOf(job), usersOf(job)].filter(Boolean).join(' of '),
      [`${when}${job.last_run_start === job.start ? '' : `. Its last run began ${dayAndTime(job.last_run_start)}`}. `,
       link(around, 'Show the whole node at that time')], jobFigures(job)),
    section('Conclusions', conclusions.length ? 'Times in these sentences are in the node\u2019s zone.' : noCause,
            conclusions),
    section('Its GPUs', 'Hatched time has no readings of this job.',
            element('div', 'devices', job.gpus.map(gpu => jobGpuCard(gpu, job, [since, until])))),
    job.events.length > 0 &&
      section('Faults and events', howMany(job.events, job.events), eventTable(job.events, job.gpus)),
    job.neighbours.length > 0 &&
      section('Also on its GPUs', howMany(job.neighbours, job.neighbours), holderTable(job.neighbours, job.gpus)),
    gapSection(job.gaps, job.gpus),
  ];
}
