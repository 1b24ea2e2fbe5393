"""The page's view of the node as it is now, in headless Chromium."""
import signal
import time

import pytest
from browser import open_browser
from monitor_rig import GIB, Node, checkpoint_entry, put, running, slurm_cgroup
from page_rig import assert_legible, await_refresh, occupancies, show
from pinning import Runs
from support import wait_for

HOSTILE = "<img src=x onerror=window.hit=1>"
BACKGROUND = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
POD = "6f1c2a9e-52d4-4b7a-9c3e-81d0f4a70001"
PIDS = "#processes td:nth-child(2)"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


@pytest.fixture
def node(gpuward, simulated):
    return Node(gpuward, simulated("--node", "idle"))


def test_the_page_follows_the_node_and_keeps_names_as_text(gpuward, simulated, browser):
    node = Node(gpuward, simulated("--node", "idle", "--fault", "ecc"))
    node.start(500, {1: 3 * GIB}, name=HOSTILE.encode())
    node.start(501, {2: 5 * GIB}, slurm_cgroup(7), uid=1002, environ="RANK=4")
    with node.monitor(interval="0.2") as monitor:
        monitor.pass_samples()
        show(browser, monitor.url, ".device")
        assert len(browser.texts(".device")) == 8
        assert HOSTILE in browser.texts("#processes td") and f"alice · {HOSTILE}" in browser.texts(".holder span")
        assert browser.texts("img") == [] and browser.evaluate("window.hit") is None
        assert browser.texts("#processes td:nth-child(5)") == ["", "job 7.0 rank 4"]
        assert browser.texts("#verdict") == ["failing"]
        assert browser.texts(".finding > div")[0].startswith("ecc, GPU 5: 2 uncorrectable ECC errors")
        assert browser.texts(".device.fail h3") == ["GPU 5"]
        assert browser.texts("#offered b") == ["GPUs 0, 3–4, 6–7"]
        assert browser.texts("[data-gpu='5']") == ["free, but fails ecc"]
        assert len([path for path in browser.attributes(".trace", "d") if path.count("L") > 1]) == 32

        put(node.file(0, "gpu_busy_percent"), 57)
        wait_for(lambda: browser.texts(".chart.load b")[0] == "57%", "the new load")
        browser.click(browser.spot("#columns th:nth-child(6) a"))
        assert browser.texts("#processes td:nth-child(6)") == ["5.0 GiB", "3.0 GiB"]
        put(node.memory_file(501, 2), GIB)
        wait_for(lambda: browser.texts(PIDS) == ["500", "501"], "the new order")
        browser.tab_to("#processes a")
        put(node.memory_file(501, 2), 4 * GIB)
        wait_for(lambda: browser.texts(PIDS) == ["501", "500"], "the row to move")
        assert browser.evaluate("document.activeElement.textContent") == "job 7.0"

        node.records.rename(node.root / "hidden")
        wait_for(lambda: occupancies(browser)[1] == "unknown", "the GPU's use to be unknown")
        assert browser.texts("#offered b") == ["None is known to be free"]

        assert browser.seen("Runtime.exceptionThrown") == [] and browser.seen("Log.entryAdded") == []
        urls = {event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")}
        assert all(url.startswith((monitor.url, "data:")) for url in urls)


def test_a_selection_stays_while_the_node_fails_and_old_data_never_looks_live(node, browser):
    node.start(500, {1: GIB})
    with node.monitor("--slow-interval", "0.2", interval="0.2") as monitor:
        show(browser, monitor.url, PIDS, width=390)
        assert browser.texts("#verdict") == ["healthy"]
        browser.click(browser.spot(PIDS, across=0.8), times=2)
        assert browser.evaluate("getSelection().toString()").strip() == "500"
        node.start(400, {0: GIB})
        put(node.file(5, "ras/umc_err_count"), "ue: 2\nce: 0\nde: 0")
        wait_for(lambda: browser.texts("#verdict") == ["failing"] and len(browser.texts(PIDS)) == 2, "the failure")
        assert browser.evaluate("getSelection().toString()").strip() == "500"

        # A laptop wakes after a minute, and the monitor is slow to answer.
        monitor.process.send_signal(signal.SIGSTOP)
        browser.evaluate("{ const now = Date.now; Date.now = () => now() + 60e3; }")
        wait_for(lambda: browser.texts("#verdict") == ["no current data"], "the data to be old")
        monitor.process.send_signal(signal.SIGCONT)
        wait_for(lambda: browser.texts("#verdict") == ["failing"], "current data")
        monitor.stop()
    wait_for(lambda: "No current data: the monitor does not answer" in browser.texts("#outage")[0], "the warning")
    assert browser.evaluate("scrollY") > 900
    assert 0 <= browser.evaluate("document.getElementById('outage').getBoundingClientRect().top") < 20
    assert set(occupancies(browser).values()) == {"unknown"} and browser.texts("#offered") == ["Not known"]
    assert_legible(browser)


def test_pointer_finger_and_keyboard_read_a_past_moment_that_outlasts_a_refresh(node, browser):
    def readings():
        return browser.texts(".device:first-child .reading")

    put(node.file(0, "gpu_busy_percent"), 11)
    with node.monitor(interval="0.5") as monitor:
        monitor.pass_samples()
        put(node.file(0, "gpu_busy_percent"), 77)
        monitor.pass_samples()
        show(browser, monitor.url, ".device")
        start = browser.spot(".device .plot", across=0.01)
        for point, leave in [
            (lambda: browser.move_to(start), lambda: browser.move_to({"x": 1, "y": 1})),
            (lambda: (browser.tab_to(".device:first-child .scrubber"), browser.press("Home")),
             lambda: browser.press("Escape")),
            (lambda: browser.tap(browser.spot(".device .plot", across=0.01)), lambda: browser.tap(browser.spot("h3"))),
        ]:
            point()
            wait_for(lambda: readings()[0].startswith("11% "), "the past reading")
            then = readings()
            await_refresh(browser)
            assert readings() == then and "Load 11%" in browser.attributes(".scrubber", "aria-valuetext")[0]
            leave()
            wait_for(lambda: readings()[0].strip() == "77%", "the present reading")


def test_time_without_samples_is_a_gap(node, browser):
    with node.monitor(interval="0.1") as monitor:
        monitor.pass_samples()
        monitor.process.send_signal(signal.SIGSTOP)
        stopped = time.time()
        time.sleep(1.5)
        monitor.process.send_signal(signal.SIGCONT)
        monitor.pass_samples(3)
        history = monitor.json("api/history")
        loads = zip(history["times_ms"], history["devices"][node.ids[0]]["busy_percent"])
        assert [when for when, load in loads if load is None and when > 1000 * stopped]
        show(browser, monitor.url, ".device")
        assert all(path.count("M") > 1 for path in browser.attributes(".trace, .ground", "d"))


def test_a_gpu_that_is_leased_or_allocated_is_not_offered(gpuward, node, browser):
    node.give_to_pods(checkpoint_entry(POD, [node.ids[3]]))
    node.name_pod("vision", "trainer-0", POD)
    runs = Runs(gpuward, node.root)
    try:
        holder = runs.hold("--gpus", 1)
        runs.queue("--gpus", 1)
        with node.monitor(interval="1") as monitor:
            show(browser, monitor.url, ".device", width=390)
            assert browser.texts("#offered b") == ["GPUs 0, 2, 4–7"]
            assert browser.evaluate("document.getElementById('free').getBoundingClientRect().bottom") < 400
            allocated, queue, held = browser.texts("#withheld p")
            assert allocated == "GPU 3: free, but allocated to pod vision/trainer-0"
            assert queue.startswith("queue: 1 run has waited") and held == "held: 1"
            assert f"leased by root, PID {holder.pid}" in browser.texts(".holders")[1]
            assert_legible(browser)
    finally:
        runs.end()


def test_a_gpu_without_a_process_in_sight_says_what_status_says(gpuward, browser):
    faults = [f"--fault={name}" for name in ("denied", "memory", "dead-process", "contexts", "responsive")]
    status = gpuward("demo", *faults, "status", code=None).stdout
    with running(gpuward, "demo", *faults, "monitor", "--listen", "0") as monitor:
        show(browser, monitor.url, ".device", width=1400)
        assert "No processes" not in browser.texts(".holders")
        said = browser.texts(".said")
        assert {"unresponsive", "denied"} < {line.split(":")[0] for line in said}
        assert any("unattributed" in line for line in said) and all(line in status for line in said)
        assert "dead, kept by PID" in browser.texts(".holders")[7]
        assert browser.texts("#remarks b") == ["stray", "dead", "note"]
        assert_legible(browser)

        for words, count in [("41207.0", 4), ("alice+41207", 4), ("stray", 3), ("DEAD", 1), ("bob+41207", 0)]:
            show(browser, f"{monitor.url}?filter={words}", ".device")
            assert len(browser.texts(PIDS)) == count, words
        browser.evaluate("document.getElementById('filter').select()")
        browser.call("Input.insertText", text="bob")
        browser.call("Page.reload")
        wait_for(lambda: browser.evaluate("performance.getEntriesByType('navigation')[0].type") == "reload" and
                 set(browser.texts("#processes td:nth-child(3)")) == {"bob"}, "the filtered page")
        assert browser.evaluate("document.getElementById('filter').value") == "bob"


def test_an_apu_shows_its_system_memory(gpuward, browser):
    with running(gpuward, "demo", "--node", "apu", "monitor", "--listen", "0") as monitor:
        show(browser, monitor.url, ".device", width=390)
        assert browser.texts(".device > p")[0].startswith("Shares system memory: GTT ")
        assert all("GTT" in cell for cell in browser.texts("#processes td:nth-child(6)"))


def test_64_partitions_fit_a_phone_and_a_hung_devices_are_not_empty(gpuward, browser):
    with running(gpuward, "demo", "--node=mi300x-cpx", "--fault=responsive", "monitor", "--listen", "0") as monitor:
        show(browser, monitor.url, ".partition", width=390, scheme="dark")
        assert browser.texts(".device h3")[1] == "GPUs 8–15"
        gpus = monitor.json("api/status")["gpus"]
        words = {True: "free", False: "held", None: "unknown"}
        assert len(browser.texts("[data-gpu]")) == 64
        assert occupancies(browser) == {gpu["index"]: words[gpu["idle"]] for gpu in gpus}
        hung = [gpu["index"] for gpu in gpus if gpu["state"] == "unresponsive"]
        assert len(hung) == 8 and "free" not in [occupancies(browser)[index] for index in hung]
        assert_legible(browser)
        assert max(browser.evaluate(BACKGROUND)) < 40
        browser.evaluate("document.getElementById('theme').click()")
        assert min(browser.evaluate(BACKGROUND)) > 220
