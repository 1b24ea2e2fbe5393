// The table of processes, with its filter and its order.
const MOST_ROWS = 500;

const deadText = process => process.holder_pid ? `dead, kept by PID ${process.holder_pid}` : 'dead';
const deadMark = process => process.alive === false && [' ', tag('fail', deadText(process))];
const straysOf = process => indexesOf(process.gpus.filter(use => use.stray));
const rankText = process => known(process.rank) && `rank ${process.rank}`;

function pidCell(process, live) {
  const isForeign = !live.host_pids_visible && !known(process.local_pid) && process.alive !== false;
  const differs = known(process.pid) && known(process.local_pid) && process.pid !== process.local_pid;
  const mark = isForeign ? 'host PID' : differs && `here ${process.local_pid}`;
  return [String(pidOf(process) ?? '?'), ...mark ? [' ', tag('', mark)] : []];
}

function memoryCell(process, live) {
  const shared = process.gpus.filter(use => live.status.gpus.find(gpu => gpu.index === use.index).shares_system_memory);
  const gtt = sum(shared.map(use => use.gtt_bytes));
  // An APU's driver serves large requests from system memory, and then both counters have the same bytes.
  const note = gtt && gtt === process.total_memory_bytes ? 'all in GTT' : `GTT ${bytes(gtt)}`;
  return [bytes(process.total_memory_bytes), shared.length > 0 && element('span', 'muted', `, ${note}`)];
}

const PROCESS_COLUMNS = [
  {name: 'gpu', heading: 'GPU', lead: 'GPU', key: p => p.gpus[0]?.index, cell: p => [
    ranges(indexesOf(p.gpus)), ...straysOf(p).length ? [' ', tag('warn', `stray on ${ranges(straysOf(p))}`)] : []]},
  {name: 'pid', heading: 'PID', lead: 'PID', kind: 'number', key: pidOf, cell: pidCell},
  {name: 'user', heading: 'User', key: p => p.user, cell: p => String(p.user ?? p.uid ?? '?')},
  {name: 'name', heading: 'Name', kind: 'prose', key: p => p.name, cell: p => [p.name ?? '?', ...deadMark(p) || []]},
  {name: 'job', heading: 'Job, pod or container', kind: 'prose', key: workloadOf, cell: (p, live) => [
    workloadLink(p, live.keeps_history), rankText(p) && element('span', 'muted', ` ${rankText(p)}`)]},
  {name: 'memory', heading: 'GPU memory', kind: 'number', key: p => p.total_memory_bytes, cell: memoryCell},
  {name: 'age', heading: 'Running for', lead: 'for', kind: 'number', key: p => p.age_s, cell: p => duration(p.age_s)},
];

const wordsOfProcess = p => [
  pidOf(p), p.local_pid, p.user ?? p.uid, p.name, workloadOf(p), p.slurm_sluid, p.pod_uid, p.container_id,
  rankText(p), straysOf(p).length > 0 && 'stray', p.alive === false && deadText(p)];

// The address has a column's name, after a minus sign for the largest first.
function sortHeading(column, isSorted, isFalling) {
  const next = `${(isSorted ? !isFalling : column.kind === 'number') ? '-' : ''}${column.name}`;
  return withAttributes(element('th', column.kind, link({...chosen(), sort: next}, column.heading)),
                        {'aria-sort': !isSorted ? null : isFalling ? 'descending' : 'ascending'});
}

function showProcesses(live) {
  const {processes, processes_complete: isComplete} = live.status;
  const {sort = ''} = chosen();
  const isFalling = sort.startsWith('-');
  const sorted = PROCESS_COLUMNS.find(column => column.name === sort.replace(/^-/, '')) ?? PROCESS_COLUMNS[0];
  const key = process => sorted.key(process) ?? (sorted.kind === 'number' ? -1 : '');
  const shown = processes.filter(filterBy(wordsOfProcess))
    .sort((a, b) => (isFalling ? -1 : 1) * ((key(a) > key(b)) - (key(a) < key(b)))).slice(0, MOST_ROWS);
  const columns = PROCESS_COLUMNS.map(column => ({...column, cell: process => column.cell(process, live)}));
  patch(byId('process-count'), (shown.length < processes.length ? `${shown.length} of ` : '') + processes.length +
    (isComplete ? '' : ' in sight'));
  patch(byId('columns'), PROCESS_COLUMNS.map(column => sortHeading(column, column === sorted, isFalling)));
  patch(byId('processes'), shown.map(process => keyed(pidOf(process), rowOf(columns, process))));
}
