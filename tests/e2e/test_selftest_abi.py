"""Our declarations of HIP, hiprtc and CUDA's driver, beside the vendors' headers and libraries."""
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import REPOSITORY, conda_prefix, cuda_headers, lacking, need_programs, rocm_oracle

OURS = REPOSITORY / "src/actions/selftest"
HEADER = re.sub(r"//.*", "", (OURS / "abi.hpp").read_text())
ENTRIES = re.findall(r'Entry<[^;]*>\s+(\w+)\{\s*(?:"(\w+)"|nullptr),\s*(?:"(\w+)"|nullptr)\};', HEADER)
FUNCTIONS = {"hip": {ours: hip for ours, hip, _ in ENTRIES if hip},
             "cuda": {ours: cuda for ours, _, cuda in ENTRIES if cuda}}
CONSTANTS = {
    "hip": {
        "out_of_memory": "== hipErrorOutOfMemory",
        "ecc_uncorrectable": "== hipErrorECCNotCorrectable",
        "illegal_address": "== hipErrorIllegalAddress",
        "launch_timeout": "== hipErrorLaunchTimeOut",
        "peer_already_enabled": "== hipErrorPeerAccessAlreadyEnabled",
        "launch_failure": "== hipErrorLaunchFailure",
        "wait_by_sleeping": "== hipDeviceScheduleBlockingSync",
        "hip_unit_count": "== hipDeviceAttributeMultiprocessorCount",
        "hip_properties_size": ">= sizeof(hipDeviceProp_t)",
        "hip_product_name_size": "== sizeof(hipDeviceProp_t::name) && offsetof(hipDeviceProp_t, name) == 0"},
    "cuda": {
        "out_of_memory": "== CUDA_ERROR_OUT_OF_MEMORY",
        "ecc_uncorrectable": "== CUDA_ERROR_ECC_UNCORRECTABLE",
        "illegal_address": "== CUDA_ERROR_ILLEGAL_ADDRESS",
        "launch_timeout": "== CUDA_ERROR_LAUNCH_TIMEOUT",
        "peer_already_enabled": "== CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED",
        "launch_failure": "== CUDA_ERROR_LAUNCH_FAILED",
        "cuda_first_exception": "== CUDA_ERROR_HARDWARE_STACK_ERROR",
        "cuda_nvlink_uncorrectable": "== CUDA_ERROR_NVLINK_UNCORRECTABLE",
        "wait_by_sleeping": "== CU_CTX_SCHED_BLOCKING_SYNC",
        "cuda_unit_count": "== CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
        "cuda_capability_major": "== CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
        "cuda_capability_minor": "== CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR"}}

COMPARISON = """
#include <cstddef>
#include <type_traits>
#include "abi.hpp"
namespace ours = gpuward::selftest::abi;

// Whether two types are passed alike, and so is what they point to. HIP's addresses are pointers, and ours numbers.
template <class Ours, class Theirs>
constexpr bool alike() {
    using A = std::remove_cv_t<Ours>;
    using B = std::remove_cv_t<Theirs>;
    if constexpr (std::is_void_v<A>) return std::is_void_v<B> || std::is_class_v<B>;
    else if constexpr (std::is_pointer_v<A>)
        return std::is_pointer_v<B> && alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
    else if constexpr (std::is_same_v<B, void*> || std::is_same_v<B, const void*>)
        return std::is_same_v<A, ours::Address>;
    else if constexpr (std::is_enum_v<B>) return std::is_same_v<A, int> && sizeof(B) == sizeof(int);
    else if constexpr (std::is_integral_v<B>)
        return std::is_integral_v<A> && sizeof(A) == sizeof(B) && std::is_signed_v<A> == std::is_signed_v<B>;
    else return false;
}

template <class Ours, class Theirs>
constexpr bool matches = false;
template <class A, class... As, class B, class... Bs> requires (sizeof...(As) == sizeof...(Bs))
constexpr bool matches<A(As...), B(Bs...)> = alike<A, B>() && (alike<As, Bs>() && ...);
"""


@pytest.fixture
def hip_headers(tmp_path):
    """Debian's package, unpacked: installing it would bring all of ROCm's runtime and a compiler."""
    need_programs("apt-get", "dpkg")
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gpuward-tests/hip-headers"
    if not cache.exists():
        if subprocess.run(["apt-get", "download", "libamdhip64-dev"], cwd=tmp_path).returncode != 0:
            lacking("libamdhip64-dev")
        cache.parent.mkdir(parents=True, exist_ok=True)
        unpacked = tempfile.mkdtemp(dir=cache.parent)
        subprocess.run(["dpkg", "--extract", *tmp_path.glob("*.deb"), unpacked], check=True)
        os.rename(unpacked, cache)
    return cache / "usr/include"


def compile_beside(options, assertions):
    need_programs("g++")
    source = COMPARISON + "\n".join(f'static_assert({each}, "{each}");' for each in assertions)
    done = subprocess.run(["g++", "-std=c++20", "-fsyntax-only", "-w", f"-I{OURS}", *options, "-xc++", "-"],
                          input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def comparisons(runtime):
    for ours, theirs in FUNCTIONS[runtime].items():
        yield f"matches<decltype(ours::{ours})::Function, decltype({theirs})>"
    for ours, condition in CONSTANTS[runtime].items():
        yield f"ours::{ours} {condition}"


def exported_by(library):
    need_programs("nm")
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return set(re.findall(r" (\w+)(?:@@\S+)?$", listing, re.MULTILINE))


def test_every_declaration_is_compared():
    compared = {name for table in (*FUNCTIONS.values(), *CONSTANTS.values()) for name in table}
    declared = re.findall(r"constexpr [^;]*?(\w+)\s*[={]", HEADER)
    assert set(declared) == compared and len(declared) == HEADER.count("constexpr")


def test_the_comparison_notices_differences():
    pairs = ["int(int), int(int, int)", "int(int), int(long)", "int(int*), int(long*)", "int(int), int(unsigned)",
             "int(void*), int(void**)", "int(void**), int(void*)", "int(long), int(double)", "int(), const char*()",
             "int(unsigned), int(void*)", "int(int, int*), int(int*, int)"]
    compile_beside([], [f"!matches<{pair}>" for pair in pairs])


def test_declarations_match_cudas_header():
    headers = cuda_headers()
    # The header renames a function to its current version, which has other parameters than the one of the plain name.
    macros = subprocess.check_output(["g++", "-E", "-dM", headers / "cuda.h"], text=True)
    assert not set(re.findall(r"#define (\w+)", macros)) & set(FUNCTIONS["cuda"].values())
    compile_beside([f"-I{headers}", "-include", "cuda.h"], [*comparisons("cuda"), "CUDA_SUCCESS == 0"])


def test_declarations_match_hips_headers(hip_headers):
    # Without the first of these, C++ gets templates beside the C functions.
    options = ["-D__HIP_DISABLE_CPP_FUNCTIONS__", "-D__HIP_PLATFORM_AMD__", f"-I{hip_headers}",
               "-include", "hip/hip_runtime_api.h", "-include", "hip/hiprtc.h"]
    compile_beside(options, [*comparisons("hip"), "hipSuccess == 0 && HIPRTC_SUCCESS == 0"])


def test_nvidias_library_exports_every_function():
    stub = next(conda_prefix("cuda-driver", "cuda-driver-dev=13.2").glob("targets/*-linux/lib/stubs/libcuda.so"))
    assert set(FUNCTIONS["cuda"].values()) <= exported_by(stub)


def test_amds_libraries_export_every_function(shared):
    libraries = rocm_oracle(shared).install("6.3.3")
    for library, is_compiler in ("libamdhip64.so", False), ("libhiprtc.so", True):
        called = {name for name in FUNCTIONS["hip"].values() if name.startswith("hiprtc") == is_compiler}
        assert called and called <= exported_by(libraries / library)
