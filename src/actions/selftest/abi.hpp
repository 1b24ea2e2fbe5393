#pragma once

#include <cstddef>
#include <cstdint>

// What we call of HIP, hiprtc and CUDA's driver, declared here so that building needs no toolkit. Every function
// returns 0 for success. A test compares these with the vendors' headers.
namespace gpuward::selftest::abi {

using Address = std::uint64_t; // in a GPU's memory: a pointer to HIP, and a number to CUDA
using RuntimeObject = void*;

/// A function with its names. Where a name is null, that runtime has no such function.
template <class Signature>
struct Entry {
    using Function = Signature;

    const char* hip;
    const char* cuda;
};

constexpr Entry<int(unsigned)> init{"hipInit", "cuInit"};
constexpr Entry<int(int*)> count_devices{"hipGetDeviceCount", "cuDeviceGetCount"};
constexpr Entry<int(int*, int)> get_device{"hipDeviceGet", "cuDeviceGet"};
constexpr Entry<int(char*, int, int)> get_pci_address{"hipDeviceGetPCIBusId", "cuDeviceGetPCIBusId"};
constexpr Entry<int(int*, int, int)> get_attribute{"hipDeviceGetAttribute", "cuDeviceGetAttribute"};
constexpr Entry<int(std::size_t*, std::size_t*)> get_memory{"hipMemGetInfo", "cuMemGetInfo_v2"};
constexpr Entry<int(Address*, std::size_t)> allocate{"hipMalloc", "cuMemAlloc_v2"};
constexpr Entry<int(void**, std::size_t, unsigned)> allocate_pinned{"hipHostMalloc", "cuMemHostAlloc"};
constexpr Entry<int(void*)> release_pinned{"hipHostFree", "cuMemFreeHost"};
constexpr Entry<int(Address, const void*, std::size_t)> copy_to_gpu{"hipMemcpyHtoD", "cuMemcpyHtoD_v2"};
constexpr Entry<int(void*, Address, std::size_t)> copy_from_gpu{"hipMemcpyDtoH", "cuMemcpyDtoH_v2"};
constexpr Entry<int(RuntimeObject*, const void*)> load_module{"hipModuleLoadData", "cuModuleLoadData"};
constexpr Entry<int(RuntimeObject*, RuntimeObject, const char*)> get_kernel{"hipModuleGetFunction",
                                                                            "cuModuleGetFunction"};
constexpr Entry<int(RuntimeObject, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, RuntimeObject,
                    void**, void**)>
    launch{"hipModuleLaunchKernel", "cuLaunchKernel"};
constexpr Entry<int()> synchronize{"hipDeviceSynchronize", "cuCtxSynchronize"};
constexpr Entry<int(int*, int, int)> can_access_peer{"hipDeviceCanAccessPeer", "cuDeviceCanAccessPeer"};

constexpr Entry<int(int)> hip_set_device{"hipSetDevice", nullptr};
constexpr Entry<int(unsigned)> hip_set_flags{"hipSetDeviceFlags", nullptr};
constexpr Entry<int(void*, int)> hip_get_properties{"hipGetDeviceProperties", nullptr};
constexpr Entry<int(int, unsigned)> hip_enable_peer{"hipDeviceEnablePeerAccess", nullptr};
constexpr Entry<int(Address, int, Address, int, std::size_t)> hip_copy_to_peer{"hipMemcpyPeer", nullptr};
constexpr Entry<const char*(int)> hip_error_name{"hipGetErrorName", nullptr};

constexpr Entry<int(RuntimeObject*, const char*, const char*, int, const char**, const char**)> rtc_create{
    "hiprtcCreateProgram", nullptr};
constexpr Entry<int(RuntimeObject, int, const char**)> rtc_compile{"hiprtcCompileProgram", nullptr};
constexpr Entry<int(RuntimeObject, std::size_t*)> rtc_log_size{"hiprtcGetProgramLogSize", nullptr};
constexpr Entry<int(RuntimeObject, char*)> rtc_log{"hiprtcGetProgramLog", nullptr};
constexpr Entry<int(RuntimeObject, std::size_t*)> rtc_code_size{"hiprtcGetCodeSize", nullptr};
constexpr Entry<int(RuntimeObject, char*)> rtc_code{"hiprtcGetCode", nullptr};

constexpr Entry<int(RuntimeObject*, int)> cuda_retain_context{nullptr, "cuDevicePrimaryCtxRetain"};
constexpr Entry<int(int, unsigned)> cuda_set_flags{nullptr, "cuDevicePrimaryCtxSetFlags_v2"};
constexpr Entry<int(RuntimeObject)> cuda_set_context{nullptr, "cuCtxSetCurrent"};
constexpr Entry<int(RuntimeObject, unsigned)> cuda_enable_peer{nullptr, "cuCtxEnablePeerAccess"};
constexpr Entry<int(Address, RuntimeObject, Address, RuntimeObject, std::size_t)> cuda_copy_to_peer{nullptr,
                                                                                                    "cuMemcpyPeer"};
constexpr Entry<int(int, const char**)> cuda_error_name{nullptr, "cuGetErrorName"};

// Both runtimes have these codes.
constexpr int out_of_memory = 2;
constexpr int ecc_uncorrectable = 214;
constexpr int illegal_address = 700;
constexpr int launch_timeout = 702;
constexpr int peer_already_enabled = 704;
constexpr int launch_failure = 719;
// CUDA's codes from here to `launch_failure` are all exceptions in a kernel.
constexpr int cuda_first_exception = 714;
constexpr int cuda_nvlink_uncorrectable = 220;

constexpr unsigned wait_by_sleeping = 4;

constexpr int hip_unit_count = 63; // since ROCm 5
constexpr int cuda_unit_count = 16;
constexpr int cuda_capability_major = 75;
constexpr int cuda_capability_minor = 76;

/// Room for hipDeviceProp_t, whose layout changes between releases.
constexpr std::size_t hip_properties_size = 8192;
/// It starts with the product's name, and the architecture's is the first text after that to start with "gfx".
constexpr std::size_t hip_product_name_size = 256;

} // namespace gpuward::selftest::abi
