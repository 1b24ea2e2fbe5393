"""The config file and `gpuward config`."""
import re
import tomllib

import pytest
from support import REPOSITORY

SAMPLE = """version = 1
read_timeout = 2.5

[checks.temperature]
max_c = 90  # degrees

[checks.memory]
allowance = "1GiB"

[checks.kernel-log]
ignore = ["a \\"b\\"", "é"]

[models."MI300X".temperature]
max_c = 95

[slurm]
mode = "Observe"
"""


def in_force(gpuward, *words, **options):
    shown = gpuward.json("config", *words, **options)
    return shown["settings"], shown["models"]


def test_values_are_read_in_their_units(gpuward, config):
    values, models = in_force(gpuward, *config(SAMPLE))
    assert (values["read_timeout"], values["checks.memory.allowance"], values["slurm.mode"]) == (2.5, 2**30, "observe")
    assert values["checks.kernel-log.ignore"] == ['a "b"', "é"] and values["checks.pcie.min_width"] is None
    assert models == [{"model": "MI300X", "key": "checks.temperature.max_c", "value": 95}]


@pytest.mark.parametrize("saved", [SAMPLE.replace("\n", "\r\n"), "\ufeff" + SAMPLE,
                                   "\ufeff" + SAMPLE.replace("\n", " \r\n").rstrip()],
                         ids=["crlf", "byte-order mark", "all at once"])
def test_a_file_as_people_save_it_reads_the_same(gpuward, config, saved):
    assert in_force(gpuward, *config(saved)) == in_force(gpuward, *config(SAMPLE))


def test_what_is_printed_reads_back_the_same(gpuward, config):
    expected = in_force(gpuward, *config(SAMPLE))
    printed = gpuward("config", *config(SAMPLE)).stdout
    assert tomllib.loads(printed)["models"]["MI300X"]["temperature"] == {"max_c": 95}
    assert in_force(gpuward, *config(printed)) == expected


@pytest.mark.parametrize("text, said", [
    ("[checks.ecc]\n\nenabeld = false", ':3: unknown key "enabeld" in checks.ecc; did you mean "enabled"?'),
    ("[checks.temprature]", ':1: unknown table "temprature" in checks; did you mean "temperature"?'),
    ("[checks.gpu_count]", 'did you mean "gpu-count"?'),
    ("[ecc]\nenabled = false", 'did you mean "checks.ecc"?'),
    ("expect_gpus = 8", 'did you mean "checks.gpu-count.expect_gpus"?'),
    ("[slurm]\nread_timeout = 9", 'unknown key "read_timeout" in slurm; it belongs outside every table'),
    ("[hosts.n1.monitr]", 'unknown table "monitr"; did you mean "monitor"?'),
    ("[models.MI210.temperature]\nmax = 1", ':2: unknown key "max" for MI210'),
    ('[checks.ecc]\nenabled = "no"', ':2: checks.ecc.enabled must be true or false, not the text "no"'),
    ("[checks]\necc = false", ":2: checks.ecc must be a table"),
    ("checks.pcie.min_width = 1.5", "must be a whole number"),
    ("checks.temperature.max_c = nan", "must be a number"),
    ("checks.temperature.max_c = -1", "0 or more"),
    ('reap.wait = "soon"', "must be a duration"),
    ('reap.spare = "Xorg"', "must be a list"),
    ('checks.kernel-log.fail_xids = [1, "x"]', "has an item that must be a whole number"),
    ('slurm.mode = "watch"', "must be enforce or observe"),
    ("read_timeout = 0", "more than 0"),
    ('selftest.hang_after = "20ms"', "must be at least 5 s"),
    ('selftest.quick_stress = "30d"', "may be up to 604800 s"),
    ("models.MI210.stress.warn_below_percent = 150", "may be up to 100"),
    ("models.MI210.gpu-count.enabled = false", "whole node"),
    ("new_key = 1\nversion = 2", ":2: this gpuward reads version 1"),
    ("\n\n[checks.ecc", ":3: not valid TOML"),
    ("\n\u00e9 = 1", ":2: not valid TOML"),
    ("a" + ".a" * 400_000 + " = 1", "dots on one line"),
    ("a = " + "[" * 100_000, "not valid TOML"),
    ("#" * (2**20 + 1), "larger than the limit of 1"),
], ids=lambda value: value[:30])
def test_a_mistake_is_named_with_its_line(gpuward, config, text, said):
    assert said in gpuward("config", *config(text), code=1).stderr


def test_any_check_can_be_switched_off(gpuward, config):
    names = [each["name"] for each in gpuward.json("check", "--list")["checks"]]
    off = config("".join(f"[checks.{name}]\nenabled = false\n" for name in names))
    report = gpuward.json("demo", "--fault", "ecc", *off, "check", *names)
    assert [(each["check"], each["verdict"]) for each in report["results"]] == [(name, "skip") for name in names]


@pytest.mark.parametrize("model, applies", [("MI210", True), ("instinct mi210", True), ("0x740F", True),
                                            ("gfx90a", True), ("MI21", False), ("A100", False)])
def test_a_models_settings_apply_to_it_alone(gpuward, config, model, applies):
    off = config(f'[models."{model}".ecc]\nenabled = false')
    gpuward("demo", "--fault", "ecc", *off, "check", code=0 if applies else 2)


def test_the_longer_model_name_wins_and_a_flag_wins_over_both(gpuward, config):
    limits = config('checks.contexts.max_procs_per_gpu = 50\n[models."Instinct MI210".contexts]\n'
                    "max_procs_per_gpu = 0\n[models.MI210.contexts]\nmax_procs_per_gpu = 40")
    gpuward("demo", "--node", "idle", "--fault", "processes", *limits, "check", "contexts", code=2)
    gpuward("demo", "--node", "idle", "--fault", "processes", *limits, "check", "--max-procs-per-gpu", 1)
    assert in_force(gpuward, *config(SAMPLE), "--read-timeout", 9)[0]["read_timeout"] == 9


def test_the_environment_can_name_the_file(gpuward, config):
    assert in_force(gpuward, env={"GPUWARD_CONFIG": str(config(SAMPLE)[1])})[0]["read_timeout"] == 2.5


def test_the_listed_defaults_are_the_defaults(gpuward, config):
    listing = gpuward("config", "--list").stdout
    enabled = re.sub(r"(?m)^#(\w+ = (?!\.\.\.$))", r"\1", listing)
    assert enabled != listing and in_force(gpuward, *config(enabled)) == in_force(gpuward, *config(""))
    assert [key["name"] for key in gpuward.json("config", "--list")["keys"]] == list(in_force(gpuward, *config(""))[0])


def test_the_shipped_example_changes_nothing_and_all_its_lines_are_valid(gpuward, config):
    example = (REPOSITORY / "packaging/config.toml").read_text()
    defaults = in_force(gpuward, *config(""))
    assert in_force(gpuward, *config(example)) == defaults
    assert in_force(gpuward, *config(re.sub(r"(?m)^#(?=[\w\[])", "", example))) != defaults


def test_whole_days_and_hours_are_printed_with_their_unit(gpuward, tmp_path):
    path = tmp_path / "durations.toml"
    path.write_text("[history]\nkeep_samples = 129600\n")
    printed = tomllib.loads(gpuward("--config", path, "config").stdout)
    assert (printed["history"]["keep_samples"], printed["history"]["keep_records"]) == ("36h", "731d")
    assert printed["selftest"]["full_stress"] == "600s"
