"""The page's views of the past, in headless Chromium."""
import pytest
from browser import open_browser
from monitor_rig import GIB, Node, running, slurm_cgroup
from page_rig import assert_legible, await_refresh, proxy, show
from support import wait_for

NO_STATE = {"GPUWARD_STATE_DIR": ""}
HOSTILE = "<img src=x onerror=window.hit=1>"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


def rows(page, section):
    return page.texts(f"[data-key='{section}'] tbody tr")


def test_the_keyboard_alone_leads_from_the_week_to_a_job_behind_a_proxy(gpuward, browser):
    with running(gpuward, "demo", "monitor", "--listen", "0", "--interval", "1", env=NO_STATE) as monitor, \
            proxy(monitor.url, "/nodes/n1") as address:
        show(browser, address, ".device", width=1400)
        browser.tab_to("#ranges a[href*='1w']")
        browser.press("Enter")
        wait_for(lambda: len(browser.texts(".row")) == 8, "the week")
        week = gpuward.json("demo", "history", env=NO_STATE)
        assert len(rows(browser, "Holders")) == len(week["holders"])
        assert len(rows(browser, "Faults and events")) == len(week["events"])
        assert len(rows(browser, "Not recorded")) == 1 and len(browser.texts(".strip .gap")) == 8
        assert len(browser.texts(".row:nth-child(4) .mark.fail")) == 2 == len(browser.texts(".strip .mark.fail"))
        layers = browser.evaluate("['fail', 'skip'].map(kind => +getComputedStyle("
                                  "document.querySelector(`.strip .mark.${kind}`)).zIndex)")
        assert layers[0] > layers[1], "an acknowledgement would cover its failure"
        assert_legible(browser)

        browser.tab_to("#past-filter")
        browser.call("Input.insertText", text="alice 41192")
        browser.tab_to(".row")
        browser.press("End")
        await_refresh(browser)
        assert "alice · job 41207" in browser.evaluate("document.activeElement.ariaValueText")
        assert len(rows(browser, "Holders")) == 1 and len(browser.texts(".lane .bar:not(.other)")) == 1
        filtered = browser.evaluate("location.href")
        assert filtered == f"{address}?since=1w&filter=alice+41192"

        browser.tab_to("[data-key=Holders] a")
        browser.press("Enter")
        wait_for(lambda: browser.texts("#recalled h2")[:1] == ["job 41192 of alice"], "the report")
        assert browser.evaluate("location.href") == f"{address}?job=41192"
        browser.evaluate("history.back()")
        wait_for(lambda: len(rows(browser, "Holders")) == 1, "the week again")

        show(browser, filtered, ".row", width=390)
        assert len(rows(browser, "Holders")) == 1 and browser.texts("#ranges [aria-current]") == ["Week"]
        assert_legible(browser)
        assert browser.seen("Log.entryAdded") == []
        urls = {event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")}
        assert all(url.startswith((address, "data:")) for url in urls)


def test_a_jobs_address_opens_its_report_on_a_phone(gpuward, browser):
    with running(gpuward, "demo", "monitor", "--listen", "0", env=NO_STATE) as monitor:
        show(browser, monitor.url + "?job=41192", "#recalled .device", width=390)
        (conclusion,) = browser.texts("#recalled .finding")
        assert "GPU 7 was full" in conclusion and "bob held 43.5 GiB" in conclusion
        assert "–" in browser.texts("#recalled .total b")[2] and "bob" in rows(browser, "Also on its GPUs")[0]
        assert_legible(browser)

        browser.tap(browser.spot("#recalled .heading a", across=0.9))
        wait_for(lambda: browser.texts(".row"), "the node at that time")
        assert [row for row in rows(browser, "Holders") if "41192" in row]
        assert not [row for row in rows(browser, "Holders") if "41207" in row]
        browser.evaluate("document.getElementById('until').value = ''")
        browser.tap(browser.spot("#choose-period button"))
        wait_for(lambda: [row for row in rows(browser, "Holders") if "41207" in row], "the period until now")

        browser.tab_to("#job-name")
        browser.call("Input.insertText", text=HOSTILE)
        browser.press("Enter")
        wait_for(lambda: f"job {HOSTILE} is not in the history" in browser.texts("#note")[0], "the refusal")
        assert browser.texts("img") == [] and browser.texts("#recalled") == [""]
        show(browser, monitor.url + "?since=soon", "#note:not([hidden])")
        wait_for(lambda: "'soon'" in browser.texts("#note")[0], "the refusal")


def test_with_the_history_off_the_page_says_so_and_shows_what_is_in_memory(gpuward, simulated, config, browser):
    node = Node(gpuward, simulated("--node", "idle"))
    node.start(500, {1: 3 * GIB}, slurm_cgroup(7))
    with running(gpuward, "--root", node.root, *config("[history]\nenabled = false\n"), "monitor", "--listen",
                 "0") as monitor:
        show(browser, monitor.url + "?since=1d&chart=memory", ".row")
        assert browser.texts("#note")[0].startswith("The history is off")
        assert len(browser.texts(".row")) == 8 and browser.texts(".lane") == []
        assert "scale 0–64.0 GiB" in browser.texts(".readout")[1]
        assert browser.texts("#processes td:nth-child(5)") == ["job 7.0"] and browser.texts("#processes a") == []
