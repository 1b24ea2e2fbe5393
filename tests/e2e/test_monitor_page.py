"""The live page, in headless Chromium."""
import pytest
from browser import open_browser
from monitor_rig import GIB, Node, put, running, slurm_cgroup
from support import wait_for

HOSTILE = "<img src=x onerror=window.hit=1>"
BACKGROUND = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


def test_the_page_follows_the_node_and_keeps_names_as_text(gpuward, simulated, browser):
    node = Node(gpuward, simulated("--node", "idle", "--fault", "ecc"))
    node.start(500, {1: 3 * GIB}, name=HOSTILE.encode())
    node.start(501, {2: 5 * GIB}, slurm_cgroup(7), uid=1002)
    with node.monitor(interval="0.2") as monitor:
        monitor.pass_samples()
        browser.events.clear()
        browser.open(monitor.url)
        wait_for(lambda: len(browser.texts(".device")) == 8, "the GPUs")
        assert HOSTILE in browser.texts("#processes td") and f"alice · {HOSTILE}" in browser.texts(".holders")
        assert browser.texts("img") == [] and browser.evaluate("window.hit") is None
        assert browser.texts("#verdict") == ["failing"] and browser.texts(".finding b") == ["ecc, GPU 5"]
        assert browser.texts(".device.fail h3") == ["GPU 5"]
        lengths = browser.evaluate("[...document.querySelectorAll('.trace')].map(path => path.getTotalLength())")
        assert len(lengths) == 32 and min(lengths) > 100

        put(node.file(0, "gpu_busy_percent"), 57)
        wait_for(lambda: browser.texts(".chart.load b")[0] == "57%", "the new load")
        browser.evaluate("document.querySelectorAll('th button')[5].click()")
        assert browser.texts("#processes td:nth-child(6)") == ["5.0 GiB", "3.0 GiB"]
        browser.evaluate("Object.assign(document.getElementById('filter'), {value: 'JOB 7'}).oninput()")
        assert browser.texts("#processes td:nth-child(3)") == ["bob"]

        assert browser.texts(".total b")[0] == "2"
        node.records.rename(node.root / "hidden")
        wait_for(lambda: browser.texts(".total b")[0] == "–", "GPUs in use to be unknown")

        assert browser.seen("Runtime.exceptionThrown") == [] and browser.seen("Log.entryAdded") == []
        urls = {event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")}
        assert all(url.startswith((monitor.url, "data:")) for url in urls)
        monitor.stop()
    wait_for(lambda: "No current data" in browser.texts("#outage")[0] and browser.texts("main.stale"), "the warning")


def test_64_partitions_fit_a_phone_in_dark_and_light(gpuward, browser):
    with running(gpuward, "demo", "--node", "mi300x-cpx", "monitor", "--listen", "0") as monitor:
        browser.open(monitor.url, width=390, scheme="dark")
        wait_for(lambda: len(browser.texts(".partition")) == 64, "the partitions")
        assert browser.texts(".device h3")[1] == "GPUs 8–15"
        assert browser.evaluate("document.documentElement.scrollWidth") <= 390
        assert max(browser.evaluate(BACKGROUND)) < 40
        browser.evaluate("document.getElementById('theme').click()")
        assert min(browser.evaluate(BACKGROUND)) > 220
