"""What the tests of the monitor's page share."""
import contextlib
import http.server
import threading
import urllib.error

from monitor_rig import DIRECT
from support import wait_for

# The texts whose contrast with what lies behind them is under 4.5, by the formula of WCAG 2.
FAINT_TEXTS = """(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const lightOf = colours => {
    for (const colour of ['#fff', ...colours]) Object.assign(canvas, {fillStyle: colour}).fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(part => part / 255)
      .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const hasText = e => e.checkVisibility() && [...e.childNodes].some(node => node.nodeType === 3 && node.data.trim());
  return [...document.querySelectorAll('body *')].filter(hasText).filter(e => {
    const ratio = lightOf(behind(e)) / lightOf([...behind(e), getComputedStyle(e).color]);
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map(e => e.textContent);
})()"""
# Those that are cut off or lie beside the screen. A bar of the timeline and its scale may cut their labels.
HIDDEN_TEXTS = """[...document.querySelectorAll('body :not(svg *, .bar, .scale, .scale *, input, i, .strip, .lane)')]
  .filter(e => e.checkVisibility() &&
               (e.getBoundingClientRect().right > innerWidth || (e.clientWidth && e.scrollWidth > e.clientWidth + 6)))
  .map(e => e.textContent.slice(0, 80))"""


def show(browser, url, selector, **options):
    """Opens the page anew, and waits until it has such an element."""
    browser.call("Page.navigate", url="about:blank")
    browser.events.clear()
    browser.open(url, **options)
    wait_for(lambda: browser.texts(selector), selector)


def await_refresh(browser):
    """Returns once the page has drawn a sample that is later than the one it has."""
    before = browser.evaluate("latest.live.status.time")
    wait_for(lambda: browser.evaluate("latest.live.status.time") != before, "a refresh")


def occupancies(browser):
    return dict(zip(map(int, browser.attributes("[data-gpu]", "data-gpu")),
                    browser.attributes("[data-gpu]", "data-occupancy")))


def assert_legible(browser):
    assert browser.evaluate(HIDDEN_TEXTS) == []
    for _ in ("this theme", "the other"):
        assert browser.evaluate(FAINT_TEXTS) == []
        browser.evaluate("document.getElementById('theme').click()")
    assert browser.seen("Runtime.exceptionThrown") == []


@contextlib.contextmanager
def proxy(url, prefix):
    """Serves `url` below `prefix`, and nothing anywhere else. Gives that address, without a last slash."""
    class Relay(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(prefix):
                return self.send_error(404)
            try:
                reply = DIRECT.open(url + self.path.removeprefix(prefix).lstrip("/"), timeout=60)
            except urllib.error.HTTPError as refusal:
                reply = refusal
            except OSError:
                return self.send_error(502)
            with reply, contextlib.suppress(OSError):
                self.send_response(reply.status)
                for header in reply.headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.read())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}"
        finally:
            server.shutdown()
