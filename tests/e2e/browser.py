"""Headless Chromium, driven through its debugging pipe. It can reach nothing but loopback."""
import base64
import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import tempfile

from support import need_programs

KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowRight": 39}


class Browser:
    def __init__(self, channel):
        self._channel, self._received, self._numbers, self._session = channel, b"", itertools.count(1), {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        number = next(self._numbers)
        self._channel.sendall(json.dumps({"id": number, "method": method, "params": params,
                                          **self._session}).encode() + b"\0")
        while True:
            while b"\0" not in self._received:
                more = self._channel.recv(1 << 20)
                assert more, "Chromium has ended"
                self._received += more
            text, _, self._received = self._received.partition(b"\0")
            message = json.loads(text)
            if message.get("id") == number:
                assert "error" not in message, message
                return message["result"]
            self.events.append(message)

    def open(self, url, width=1440, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Page.navigate", url=url)

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")

    def attributes(self, selector, name):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             f".map(e => e.getAttribute({json.dumps(name)}))")

    def spot(self, selector, across=0.5):
        """Scrolls to the element, and gives a point on it."""
        return self.evaluate(f"""(e => {{
            e.scrollIntoView({{block: 'center'}});
            const box = e.getBoundingClientRect();
            return {{x: box.left + {across} * box.width, y: box.top + box.height / 2}};
        }})(document.querySelector({json.dumps(selector)}))""")

    def move_to(self, spot):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **spot)

    def click(self, spot, times=1):
        for count, kind in itertools.product(range(1, times + 1), ("mousePressed", "mouseReleased")):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=count, **spot)

    def tap(self, spot):
        self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[spot])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def press(self, key):
        code = KEY_CODES[key]
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code,
                  text="\r" if key == "Enter" else "")
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def tab_to(self, selector):
        for _ in range(200):
            self.press("Tab")
            if self.evaluate(f"document.activeElement.matches({json.dumps(selector)})"):
                return
        raise AssertionError(f"the Tab key does not reach {selector}")

    def screenshot(self):
        clip = self.call("Page.getLayoutMetrics")["cssContentSize"]
        return base64.b64decode(self.call("Page.captureScreenshot", captureBeyondViewport=True,
                                          clip={**clip, "scale": 1})["data"])

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]


@contextlib.contextmanager
def open_browser():
    need_programs("chromium")
    ours, theirs = socket.socketpair()
    ours.settimeout(180)
    with ours, theirs, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
                 "--remote-debugging-pipe", "--disable-background-networking", "--disable-component-update",
                 "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                 f"--user-data-dir={profile}"]
        with subprocess.Popen(["sh", "-c", 'exec chromium "$@" 3<&0 4<&0 </dev/null', "sh", *flags], stdin=theirs,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True,
                              env={**os.environ, "HOME": profile, "TMPDIR": profile}) as process:
            theirs.close()
            try:
                yield Browser(ours)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
