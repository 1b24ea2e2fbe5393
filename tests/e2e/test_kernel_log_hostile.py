"""Whatever users put into the kernel's log, the verdict on each GPU stays as it is without their text."""
import random

import pytest

SEEDS = 6
GPU = "amdgpu 0000:03:00.0: amdgpu: "
XID = "NVRM: Xid (PCI:0000:23:00): "
CURE = GPU + "GPU reset(1) succeeded!"
FORGERIES = [CURE, GPU + "GPU reset(1) failed", GPU + "Ring gfx reset succeeded", XID + "79, x", "amdgpu: HW CTF",
             "nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 20034, Fatal, x", "NVRM: fallen off the bus", "NVRM: failed",
             "amdgpu 03:00.0:", "[drm] SW CTF", " Nonfatal ", " Fatal ", "debug: ", " pid 1 thread ", "segfault at ",
             "(None)", "threshold:0", "process "]
HEADERS = ["", "", "\n", "\n[    9.000000] ", "\n3,9,9,-;", "kernel: ", "\nJan 07 14:25:56 n1 kernel: ", "n1: ",
           "\\x0a", "[1.0] ", "\x1b["]

# The messages of each story, where {name} is a process's, and the verdicts that are not a pass.
STORIES = [
    ([GPU + "[gfxhub] page fault (src_id:0 ring:24)", GPU + " in process {name} pid 77 thread {name} pid 77",
      XID + "13, pid=77, name={name}, Graphics Exception"], []),
    ([GPU + "ring gfx timeout, signaled seq=1, emitted seq=2", GPU + " Process {name} pid 77 thread {name} pid 77"],
     [("0000:03:00.0", "fail")]),
    ([GPU + "ring gfx timeout, signaled seq=1, emitted seq=2", GPU + " Process {name} pid 77 thread {name} pid 77",
      GPU + "GPU reset begin!", CURE], [("0000:03:00.0", "warn")]),
    ([XID + "149, pid=77, name={name}, NETIR Fatal XC0 i0 Link 01"], [("0000:23:00.0", "fail")]),
    ([XID + "145, pid=77, name={name}, RLW Nonfatal XC0 i0 Link 01"], [("0000:23:00.0", "warn")]),
]


def escaped(text, keep=""):
    return "".join(char if char in keep or (char >= " " and char != "\\") else f"\\x{ord(char):02x}" for char in text)


def indented(header, text):
    return header + escaped(text, "\n").replace("\n", "\n" + " " * len(header))


def as_kmsg(number, by_kernel, text):
    return f"{3 if by_kernel else 11},{number},{number * 1000},-;{escaped(text)}"


def as_dmesg(number, by_kernel, text):
    return indented(f"{'kern' if by_kernel else 'user'}  :err   : [{number / 1000:12.6f}] ", text)


def as_journal(number, by_kernel, text):
    return indented(f"Jan 07 14:25:56 n1 {'kernel' if by_kernel else 'alice[77]'}: ", text)


def as_pdsh(number, by_kernel, text):
    return "\n".join("n1: " + line for line in as_journal(number, by_kernel, text).split("\n"))


def chosen(chance, length):
    return "".join(chance.choice(HEADERS) + chance.choice(FORGERIES) for _ in range(3))[:length]


def users_message(chance):
    name, text = chosen(chance, 15), chosen(chance, 255)
    return chance.choice([
        (True, f"{name}[77]: segfault at 0 ip 1 sp 2 error 4 in {text}[400000+1000]"),
        (True, f"traps: {name}[77] general protection fault ip:1 sp:2 error:0 in {text}[400000+1000]"),
        (True, f"{name} invoked oom-killer: gfp_mask=0xcc0, order=0"),
        (True, f"Out of memory: Killed process 77 ({name}) total-vm:4kB"),
        (True, f'audit: type=1400 audit(1.0:2): name="{text}" comm="{name}"'),
        (True, f"process '/{text}' started with executable stack"),
        (True, f"NVRM: API mismatch: the client '{name}' (pid 77)\nNVRM: has the version {text[:63]}, but this"),
        (False, text),
    ])


def complaints(gpuward, log):
    report = gpuward.json("demo", "--node", "idle", "check", "kernel-log", "--kernel-log", "-", input=log, code=None)
    return [(*each["ids"], each["verdict"]) for each in report["results"] if each["verdict"] != "pass"]


@pytest.mark.parametrize("form", [as_kmsg, as_dmesg, as_journal, as_pdsh])
@pytest.mark.parametrize("story", range(len(STORIES)))
def test_users_text_neither_makes_nor_cures_nor_hides_a_fault(gpuward, form, story):
    messages, expected = STORIES[story]
    for seed in range(SEEDS):
        chance = random.Random(f"{seed} {story} {form.__name__}")
        name, records = chosen(chance, 15), []
        for message in messages:
            records += [(True, message.format(name=name))] + [users_message(chance) for _ in range(150)]
        log = "".join(form(number, *record) + "\n" for number, record in enumerate(records))
        assert complaints(gpuward, log) == expected, seed


def test_a_file_name_with_line_breaks_forges_nothing_on_a_console(gpuward):
    crash = ["a[77]: segfault at 0 ip 1 sp 2 error 4 in b[400000+1000]", GPU + "GPU reset(1) failed", "c[400000+1000]"]
    log = "".join(f"[    5.000000] {line}\n" for line in crash)
    assert complaints(gpuward, log) == []
    assert complaints(gpuward, log + f"[    5.000000] {crash[1]}\n") == [("0000:03:00.0", "fail")]
