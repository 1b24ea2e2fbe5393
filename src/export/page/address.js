// All that the reader has chosen stands in the address, so that it survives a reload and can be sent to someone.
const chosen = () => Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));
const queryOf = choices => new URLSearchParams(Object.entries(choices).filter(([, value]) => value)).toString();
const addressOf = choices => `?${queryOf(choices)}`;

// A proxy may serve the page at any path, with or without a last slash.
const routeTo = (route, choices = {}) =>
  `${location.origin}${location.pathname.replace(/\/?$/, '/')}${route}${addressOf(choices).replace(/^\?$/, '')}`;

function viewOf({job, pod, container, since, until}) {
  if (job || pod || container) return 'job';
  return since || until ? 'past' : 'now';
}

const link = (choices, text, isCurrent) =>
  withAttributes(element('a', '', text), {href: addressOf(choices), 'aria-current': isCurrent ? 'true' : null});

// The workload's name, which leads to its report where there can be one.
function workloadLink(work, hasReports = true) {
  return hasReports && reportOf(work) ? link(reportOf(work), workloadOf(work)) : workloadOf(work);
}

// Each word of the filter must be found somewhere in what `wordsOf` gives for the item.
function filterBy(wordsOf) {
  const wanted = (chosen().filter ?? '').toLowerCase().split(/\s+/).filter(Boolean);
  return item => {
    const text = wanted.length ? present(wordsOf(item)).join(' ').toLowerCase() : '';
    return wanted.every(word => text.includes(word));
  };
}

async function fetchJson(route, choices) {
  const reply = await fetch(routeTo(route, choices), {signal: AbortSignal.timeout(10000)}).catch(() => {
    throw new Error('the monitor does not answer');
  });
  if (reply.ok) return reply.json();
  const isOurs = reply.headers.get('Content-Type')?.startsWith('text/plain'); // a proxy's errors are whole pages
  throw new Error(isOurs ? (await reply.text()).trim() : `the answer was HTTP ${reply.status}`);
}
