"""Options that every command takes."""
import pytest


@pytest.mark.parametrize("words, code", [
    (["status"], 1), (["ps"], 1), (["env", "--gpus", "0"], 1), (["run", "--dry-run"], 125), (["fleet", "-"], 3),
    (["check"], 3), (["slurm", "health"], 0)])
def test_a_config_file_that_is_missing_is_named(gpuward, words, code):
    for line in (["demo", *words, "--config", "/absent.toml"], ["--config", "/absent.toml", "demo", *words]):
        assert "cannot open /absent.toml" in gpuward(*line, input="", code=code).stderr


def test_slurm_still_checks_without_its_config_file_and_nagios_still_gets_a_line(gpuward):
    assert "would drain" in gpuward("demo", "--fault", "ecc", "slurm", "health", "--config", "/absent.toml").stderr
    assert "/absent.toml" in gpuward("check", "--format", "nagios", "--config", "/absent.toml", code=3).stdout


@pytest.mark.parametrize("command, code", [("status", 2), ("top", 2), ("monitor", 2), ("check", 3)])
def test_an_empty_list_of_gpus_is_not_all_of_them(gpuward, command, code):
    assert "empty" in gpuward("demo", command, "--gpus", "", code=code).stderr
