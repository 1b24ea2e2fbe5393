// What is fetched when, and which view is shown.
const RANGES = [['Now'], ['Hour', '1h'], ['6 hours', '6h'], ['Day', '1d'], ['Week', '1w'], ['30 days', '30d']];
const HEALTH_WORDS = {pass: 'healthy', warn: 'warning', fail: 'failing', unknown: 'health unknown'};
const HISTORY_IS_OFF = 'The history is off on this node, so there are no holders, faults or job reports.';
const REREAD_PAST_AFTER_MS = 60e3;

let latest = null; // `live` and `history`, and the time at which they were `received`
let outage = null; // why the last refresh failed
let wasOld = false;
let recalled = {}; // the `question` that the address asks about the past, and its `answer` or `problem`

const pauseMs = () => 1000 * Math.min(5, Math.max(1, latest?.history.interval_s ?? 1));
const sinceReceived = () => Date.now() - latest.received;
// The second case is a tab that was hidden, or a laptop that slept.
const isOld = () => Boolean(outage) || (latest !== null && sinceReceived() > pauseMs() + 10e3);

function showAge() {
  const age = latest && duration(Math.max(0, latest.live.age_s + sinceReceived() / 1000));
  patch(byId('freshness'), latest && `sampled ${age} ago`);
  byId('outage').hidden = !isOld();
  patch(byId('outage'), isOld() && `No current data${outage ? `: ${outage}` : ''}.` +
    (latest ? ` The last sample is from ${dayAndTime(latest.live.status.time)}.` : ''));
}

function showNow() {
  wasOld = isOld();
  showAge();
  byId('main').classList.toggle('stale', wasOld);
  if (!latest) return;
  const {status, verdict} = latest.live;
  const health = wasOld ? 'no current data' : HEALTH_WORDS[verdict] ?? verdict;
  const job = recalled.answer?.job;
  document.title = (health === 'healthy' ? '' : `[${health}] `) +
    dotted(job && workloadOf(job), status.host, 'gpuward');
  patch(byId('host'), status.host);
  patch(byId('verdict'), tag(wasOld ? 'unknown' : verdict, health));
  byId('simulated').hidden = !status.simulated;
  byId('free').hidden = false;
  byId('now').hidden = viewOf(chosen()) !== 'now';
  showLive(latest, wasOld);
  if (!latest.live.keeps_history) showRecalled();
}

function showRecalled() {
  const view = viewOf(chosen());
  const {answer, problem, isAsking} = recalled;
  const isOff = latest?.live.keeps_history === false;
  const note = isOff ? HISTORY_IS_OFF : problem ? `This cannot be shown${answer ? ' anew' : ''}: ${problem}.` :
    isAsking && !answer && 'Reading the history\u2026';
  byId('period').hidden = view !== 'past' || isOff;
  byId('note').hidden = view === 'now' || !note;
  patch(byId('note'), note);
  patch(byId('recalled'), view === 'now' ? [] : isOff ? view === 'past' && memoryView(latest) :
    answer && (view === 'job' ? jobView : pastView)(answer));
}

async function askAboutThePast({since, until, job, pod, container}) {
  if (job || pod || container) return {job: await fetchJson('api/job', {job, pod, container})};
  const past = await fetchJson('api/past', {since, until});
  return {past, series: await fetchJson('api/series', {since: past.since, until: past.until})};
}

// A time as an input of the type datetime-local has it.
const localValue = time => isoTime(time - new Date(time).getTimezoneOffset() * 60e3).slice(0, 16);

async function recall() {
  const {since, until, job, pod, container} = chosen();
  const question = queryOf({since, until, job, pod, container});
  if (question !== recalled.question) recalled = {question};
  const own = recalled;
  if (!question || own.isAsking || Date.now() - own.asked < REREAD_PAST_AFTER_MS) return;
  if (latest?.live.keeps_history === false) return;
  Object.assign(own, {isAsking: true, asked: Date.now()});
  showRecalled();
  const outcome = await askAboutThePast(chosen())
    .then(answer => ({answer, problem: null}), error => ({problem: error.message}));
  if (own === recalled && outcome.answer?.past && !own.answer) {
    for (const end of ['since', 'until']) byId(end).value = localValue(Date.parse(outcome.answer.past[end]));
  }
  Object.assign(own, outcome, {isAsking: false});
  showRecalled();
}

function followAddress() {
  const choices = chosen();
  const {filter = '', chart: reading} = choices;
  patch(byId('ranges'), RANGES.map(([label, since]) => link({since, filter, chart: since && reading}, label,
    viewOf(choices) !== 'job' && since === choices.since && !choices.until)));
  for (const input of document.querySelectorAll('.filter')) if (input.value !== filter) input.value = filter;
  recall();
  showNow();
  showRecalled();
}

function goTo(address) {
  const before = viewOf(chosen());
  window.history.pushState(null, '', address);
  if (recalled.problem) recalled = {}; // so that choosing it again tries again
  followAddress();
  if (viewOf(chosen()) === before && before !== 'job') return;
  scrollTo(0, 0);
  // The link that led here may have gone with the old view.
  if (!document.activeElement.closest('#toolbar')) byId('main').focus({preventScroll: true});
}

let nextRefresh = null;

async function refresh() {
  clearTimeout(nextRefresh);
  nextRefresh = null;
  if (!document.hidden || !latest) {
    try {
      const [live, history] = await Promise.all([fetchJson('api/live'), fetchJson('api/history')]);
      [latest, outage] = [{live, history, received: Date.now()}, null];
    } catch (error) {
      outage = error.message;
    }
    recall();
  }
  nextRefresh = setTimeout(refresh, pauseMs());
  if (!document.hidden || !wasOld) showNow();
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

addEventListener('click', event => {
  const address = event.target.closest?.('a')?.getAttribute('href');
  if (!address?.startsWith('?') || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  goTo(address);
});
addEventListener('popstate', followAddress);
document.addEventListener('visibilitychange', () => {
  showNow();
  if (!document.hidden && nextRefresh !== null) refresh();
});
for (const input of document.querySelectorAll('.filter')) {
  input.oninput = () => {
    window.history.replaceState(null, '', addressOf({...chosen(), filter: input.value}));
    followAddress();
  };
}
byId('find-job').onsubmit = event => {
  event.preventDefault();
  const name = byId('job-name').value.trim();
  if (name) goTo(addressOf(name.includes('/') ? {pod: name} : {job: name}));
};
byId('choose-period').onsubmit = event => {
  event.preventDefault();
  const [since, until] = ['since', 'until'].map(end => byId(end).value && isoTime(byId(end).value));
  goTo(addressOf({...chosen(), since, until}));
};
for (const route of document.querySelectorAll('footer a')) route.href = routeTo(route.getAttribute('href'));
setInterval(() => isOld() === wasOld ? showAge() : showNow(), 1000);
followTheme();
followAddress();
refresh();
