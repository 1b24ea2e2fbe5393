"""The self-test's kernels without a GPU: on the vendors' compilers, and run on the CPU by PoCL and Oclgrind."""
import array
import contextlib
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
from kernel_answers import (ALL_BITS, ANSWER_ROWS, GROUP_SIZE, SOLVERS, TILE_WORDS, UNIT_LIMIT, WITNESS_LIMIT, Tally,
                            answers, as_compared, digest, pattern)
from support import REPOSITORY, build_rig, conda_prefix, lacking, need_programs

KERNELS = REPOSITORY / "src/actions/selftest/kernels"
SOURCE = (KERNELS / "dialect.h").read_text() + (KERNELS / "kernels.h").read_text()
PLAIN_KERNELS = {"fill_memory", "verify_memory", *SOLVERS} - {"solve_matrix"}
SEED = 0xfedc_ba98_7654_3211
NOTHING = (0, 0, 0, [])
PLATFORMS = {"Portable Computing Language": "/etc/OpenCL/vendors/pocl.icd",
             "Oclgrind": "/usr/lib/oclgrind/liboclgrind-rt-icd.so"}


def test_the_committed_ptx_is_current(tmp_path):
    need_programs("clang-22")
    subprocess.run([REPOSITORY / "scripts/ptx", tmp_path], check=True)
    made, committed = ({file.name: file.read_text() for file in each.glob("*.ptx")} for each in (tmp_path, KERNELS))
    is_current = made == committed
    assert is_current and len(made) == 2, "run ./dev ptx"


@pytest.mark.parametrize("file, kernels", [("kernels.ptx", PLAIN_KERNELS), ("matrix.ptx", {"solve_matrix"})])
def test_ptx_assembles_for_every_card_and_stays_in_registers(file, kernels):
    ptxas = conda_prefix("ptxas", "--no-deps", "cuda-nvcc-tools=13.2") / "bin/ptxas"
    targets = set(re.findall(r"'(sm_\d+)'", subprocess.check_output([ptxas, "--help"], text=True)))
    assert targets >= {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"}
    for target in sorted(targets):
        said = subprocess.run([ptxas, "--verbose", "--warning-as-error", f"--gpu-name={target}", KERNELS / file,
                               "--output-file", os.devnull], capture_output=True, text=True)
        assert said.returncode == 0, said.stderr
        assert dict(re.findall(r"Function properties for (\w+)\n\s*(.*)", said.stderr)) == dict.fromkeys(
            kernels, "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"), target
    assert ("mma.sync" in (KERNELS / file).read_text()) == ("solve_matrix" in kernels)


@pytest.mark.parametrize("target, instruction", [
    ("gfx906", None), ("gfx90a", "v_mfma_f32_16x16x16f16"), ("gfx942", "v_mfma_f32_16x16x16_f16"),
    ("gfx950", "v_mfma_f32_16x16x16_f16"), ("gfx1100", "v_wmma_i32_16x16x16_iu8"),
    ("gfx1201", "v_wmma_i32_16x16x16_iu8")])
def test_kernels_compile_for_amd_and_stay_in_registers(target, instruction):
    need_programs("clang-22")
    assembly = subprocess.check_output(
        ["clang-22", "-x", "hip", "--cuda-device-only", "-nogpuinc", "-nogpulib", f"--offload-arch={target}", "-O3",
         "-Wall", "-Werror", "-Wno-unused-function", "-S", "-o", "-", "-"], input=SOURCE, text=True)
    bodies = dict(re.findall(r"^(\w+):[^\n]*@\1\n(.*?)\.end_amdhsa_kernel", assembly, re.DOTALL | re.MULTILINE))
    assert set(bodies) == PLAIN_KERNELS | ({"solve_matrix"} if instruction else set())
    for name, body in bodies.items():
        assert ".amdhsa_private_segment_fixed_size 0\n" in body and ".amdhsa_uses_dynamic_stack 0\n" in body, name
        assert set(re.findall(r"v_(?:mfma|wmma)\w+", body)) == ({instruction} if name == "solve_matrix" else set())
        assert "s_getreg_b32" in body, f"{name} does not ask which compute unit runs it"
    assert set(re.findall(r"gpr_spill_count: (\d+)", assembly)) == {"0"}


class Device:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def launch(self, kernel, groups, data, first=0, seed=SEED, form=1):
        """The data and the tally afterwards."""
        sent = array.array("Q", data).tobytes()
        self.process.stdin.write(struct.pack("32s7Q", kernel.encode(), groups, GROUP_SIZE, len(sent), 8 * Tally.WORDS,
                                             first, seed, form) + sent)
        self.process.stdin.flush()
        words = array.array("Q", self.process.stdout.read(len(sent) + 8 * Tally.WORDS)).tolist()
        assert len(words) == len(data) + Tally.WORDS, self.log.read_text()
        return words[:len(data)], Tally(words[len(data):])

    def tally(self, kernel, groups, data, **numbers):
        """For a kernel that only reads."""
        after, tally = self.launch(kernel, groups, data, **numbers)
        is_unchanged = after == list(data)
        assert is_unchanged and tally.groups_on_unit == {UNIT_LIMIT - 1: groups}
        return tally


@contextlib.contextmanager
def opened(platform, source, folder):
    for needed in PLATFORMS[platform], "/usr/include/CL/cl.h":
        if not Path(needed).exists():
            lacking(needed)
    log = folder / "log"
    environment = {**os.environ, "OCL_ICD_VENDORS": PLATFORMS[platform], "POCL_CACHE_DIR": str(folder),
                   "OCLGRIND_DATA_RACES": "1", "OCLGRIND_UNIFORM_WRITES": "1", "OCLGRIND_MAX_ERRORS": "3",
                   "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable"}  # it lacks the rotation that its optimizer makes
    command = [build_rig("opencl_launcher.c", "-l:libOpenCL.so.1"), platform, source]
    with log.open("w") as errors, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                                   stderr=errors, env=environment) as process:
        yield Device(process, log)
    assert process.returncode == 0, log.read_text()


@pytest.fixture(scope="module")
def pocl(tmp_path_factory):
    with opened("Portable Computing Language", SOURCE, tmp_path_factory.mktemp("pocl")) as device:
        yield device


@pytest.fixture
def oclgrind(tmp_path):
    with opened("Oclgrind", SOURCE, tmp_path) as device:
        yield device
    assert device.log.read_text() == ""


@pytest.fixture(params=["pocl", "oclgrind"])
def device(request):
    return request.getfixturevalue(request.param)


def fill_and_verify(device, groups, first, form):
    spare = [7] * 64
    filled, tally = device.launch("fill_memory", groups, [7] * (groups * TILE_WORDS) + spare, first=first, form=form)
    is_right = filled == pattern(first, groups * TILE_WORDS, SEED, form) + spare
    assert is_right and tally.findings == NOTHING and tally.groups_on_unit == {UNIT_LIMIT - 1: groups}
    assert device.tally("verify_memory", groups, filled, first=first, form=form).findings == NOTHING


@pytest.mark.parametrize("form", range(6))
@pytest.mark.parametrize("first", [0, 2**29 - TILE_WORDS, 2**32 - TILE_WORDS, 2**35 + TILE_WORDS])
def test_each_pattern_fills_and_verifies_past_4_gib_and_32_bits(pocl, first, form):
    fill_and_verify(pocl, 3, first, form)


@pytest.mark.parametrize("form", [0, 3, 4])
def test_patterns_have_no_race(oclgrind, form):
    fill_and_verify(oclgrind, 2, 2**32 - TILE_WORDS, form)


@pytest.mark.parametrize("form", range(6))
def test_a_flipped_bit_is_reported_with_its_word(pocl, form):
    first = 2**32 - TILE_WORDS
    clean = pattern(first, 2 * TILE_WORDS, SEED, form)
    for word, bit in (0, 0), (1, 63), (TILE_WORDS - 1, 31), (TILE_WORDS, 32), (23456, 7), (2 * TILE_WORDS - 1, 40):
        data = clean.copy()
        data[word] ^= 1 << bit
        assert pocl.tally("verify_memory", 2, data, first=first, form=form).findings == (
            1, digest({first + word: data[word]}), 1, [(first + word, clean[word], data[word])])


@pytest.mark.parametrize("form", [0, 4])
@pytest.mark.parametrize("distance", [2**29, 2**32])
def test_memory_that_answers_at_two_addresses_is_noticed(pocl, form, distance):
    assert pocl.tally("verify_memory", 1, pattern(0, TILE_WORDS, SEED, form), first=distance,
                      form=form).wrong == TILE_WORDS


def test_when_every_word_is_wrong_all_are_counted_and_a_few_are_kept(device):
    clean = pattern(TILE_WORDS, 2 * TILE_WORDS, SEED, 4)
    found_at = {TILE_WORDS + at: word ^ ALL_BITS for at, word in enumerate(clean)}
    tally = device.tally("verify_memory", 2, list(found_at.values()), first=TILE_WORDS, form=4)
    assert (tally.wrong, tally.digest, tally.witness_count) == (2 * TILE_WORDS, digest(found_at), 2 * GROUP_SIZE)
    assert len(set(tally.witnesses)) == WITNESS_LIMIT and tally.units_of_witnesses == {UNIT_LIMIT - 1}
    assert all(found == found_at[place] == expected ^ ALL_BITS for place, expected, found in tally.witnesses)


@pytest.mark.parametrize("kernel", SOLVERS)
@pytest.mark.parametrize("seed", [0, SEED])
def test_answers_are_those_of_pythons_integers(pocl, kernel, seed):
    assert pocl.tally(kernel, ANSWER_ROWS, answers(kernel, seed), seed=seed).findings == NOTHING
    assert pocl.tally(kernel, ANSWER_ROWS, answers(kernel, seed), seed=seed + 1).wrong > 0.99 * ANSWER_ROWS * GROUP_SIZE


@pytest.mark.parametrize("kernel", SOLVERS)
@pytest.mark.parametrize("first, groups, rounds, met", [(5, 1, 1, 1), (6, 1, 15, 0), (2**32 + 3, 3, 17, 4)])
def test_a_wrong_answer_is_met_in_each_round_that_has_its_row(pocl, kernel, first, groups, rounds, met):
    place = 5 * GROUP_SIZE + 201
    data = list(answers(kernel, SEED))
    right = as_compared(kernel, data[place])
    data[place] ^= 1
    tally = pocl.tally(kernel, groups, data, first=first, form=rounds)
    assert (tally.wrong, tally.digest) == (met, met * digest({place: right}) % 2**64)
    assert tally.witnesses == [(place, as_compared(kernel, data[place]), right)] * min(met, groups)


@pytest.mark.parametrize("kernel", SOLVERS)
def test_solving_has_no_race_with_one_row_right_and_one_all_wrong(oclgrind, kernel):
    right = answers(kernel, SEED)
    data = [answer ^ 1 if place < GROUP_SIZE else answer for place, answer in enumerate(right)]
    tally = oclgrind.tally(kernel, 2, data, first=ANSWER_ROWS - 1)
    assert (tally.wrong, tally.witness_count, len(set(tally.witnesses))) == (GROUP_SIZE, GROUP_SIZE, WITNESS_LIMIT)
    assert tally.digest == digest({place: as_compared(kernel, right[place]) for place in range(GROUP_SIZE)})


def test_groups_and_witnesses_are_put_on_their_units(tmp_path):
    data = list(answers("solve_matrix", SEED))
    data[4 * GROUP_SIZE] ^= 1
    with opened("Oclgrind", "#define HOST_UNITS 3\n" + SOURCE, tmp_path) as device:
        _, tally = device.launch("solve_matrix", 7, data)
    assert tally.groups_on_unit == {0: 3, 1: 2, 2: 2} and tally.units_of_witnesses == {1}
    assert device.log.read_text() == ""


def test_oclgrind_reports_a_race_where_there_is_one(tmp_path):
    with opened("Oclgrind", SOURCE + "KERNEL(racy) { tally->wrong += LANE; }", tmp_path) as device:
        device.launch("racy", 1, [0])
    assert "data race at global memory" in device.log.read_text()
