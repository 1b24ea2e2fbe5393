"""A real GPU process: holder.py VENDOR MIB. It prints a line of JSON, and keeps its memory until its input ends.

With 0 MiB it only lists the runtime's GPUs, and puts nothing on any. `holder.py peaks` does neither, and prints the
bandwidth in GB/s that each NVIDIA GPU's memory has on paper.
"""
from __future__ import annotations

import ctypes
import json
import os
import sys
from ctypes import byref, c_int, c_size_t, c_ubyte, c_uint, c_ulonglong, c_void_p

CUDA_MEMORY_KHZ, CUDA_MEMORY_BUS_BITS = 36, 37
HIP_FOLDERS = ["", os.environ.get("ROCM_PATH", "/opt/rocm") + "/lib/", "/opt/dtk/lib/"]
HIP_NAMES = ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libgalaxyhip.so.5"]


class Runtime:
    def __init__(self, names: list[str]) -> None:
        complaints = []
        for name in names:
            try:
                self.library = ctypes.CDLL(name)
                return
            except OSError as error:
                complaints.append(str(error))
        sys.exit(complaints[0])

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.library, function)(*arguments):
            sys.exit(f"{function} gave error {status}")

    def addresses(self, prefix: str, count_function: str) -> list[str]:
        """CUDA's driver and HIP differ here only in their names."""
        count, device, text = c_int(), c_int(), ctypes.create_string_buffer(32)
        self.call(f"{prefix}Init", c_uint(0))
        self.call(count_function, byref(count))
        addresses = []
        for ordinal in range(count.value):
            self.call(f"{prefix}DeviceGet", byref(device), ordinal)
            self.call(f"{prefix}DeviceGetPCIBusId", text, len(text), device)
            addresses.append(text.value.decode())
        return addresses


def hold_with_cuda(size: int) -> list[str]:
    cuda = Runtime(["libcuda.so.1"])
    addresses = cuda.addresses("cu", "cuDeviceGetCount")
    if size:
        device, context, memory = c_int(), c_void_p(), c_ulonglong()
        cuda.call("cuDeviceGet", byref(device), 0)
        cuda.call("cuDevicePrimaryCtxRetain", byref(context), device)
        cuda.call("cuCtxSetCurrent", context)
        cuda.call("cuMemAlloc_v2", byref(memory), c_size_t(size))
        cuda.call("cuMemsetD8_v2", memory, c_ubyte(1), c_size_t(size))
        cuda.call("cuCtxSynchronize")
    return addresses


def hold_with_hip(size: int) -> list[str]:
    hip = Runtime([folder + name for folder in HIP_FOLDERS for name in HIP_NAMES])
    addresses = hip.addresses("hip", "hipGetDeviceCount")
    if size:
        memory = c_void_p()
        hip.call("hipMalloc", byref(memory), c_size_t(size))
        hip.call("hipMemset", memory, 1, c_size_t(size))
        hip.call("hipDeviceSynchronize")
    return addresses


def cuda_peaks() -> dict[str, float]:
    cuda = Runtime(["libcuda.so.1"])
    device, clock, width = c_int(), c_int(), c_int()
    peaks = {}
    for ordinal, address in enumerate(cuda.addresses("cu", "cuDeviceGetCount")):
        cuda.call("cuDeviceGet", byref(device), ordinal)
        cuda.call("cuDeviceGetAttribute", byref(clock), CUDA_MEMORY_KHZ, device)
        cuda.call("cuDeviceGetAttribute", byref(width), CUDA_MEMORY_BUS_BITS, device)
        peaks[address] = 2 * clock.value * width.value / 8e6  # data moves on both edges of the clock
    return peaks


def main() -> None:
    if sys.argv[1] == "peaks":
        print(json.dumps(cuda_peaks()))
        return
    hold = hold_with_cuda if sys.argv[1] == "nvidia" else hold_with_hip
    print(json.dumps({"pid": os.getpid(), "addresses": hold(int(sys.argv[2]) << 20)}), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
