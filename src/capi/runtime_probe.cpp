#include <dlfcn.h>

#include <cstdint>

#include "gpuward/gpuward.h"
#include "sources/processes/holdings.hpp"

using namespace gpuward;

namespace {

/// Whether the host has loaded this library, and the function succeeds, which in both runtimes is 0.
template <class... Arguments>
bool loaded_function_succeeds(const char* library, const char* name, Arguments... arguments) {
    void* const loaded = ::dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded == nullptr) return false;
    const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(loaded, name));
    const bool succeeds = function != nullptr && function(arguments...) == 0;
    ::dlclose(loaded);
    return succeeds;
}

/// This finds a copy of ROCr under any name, such as the one in PyTorch's wheel, and Hygon's.
bool has_kfd_open() {
    const os::Folder machine = os::Folder::machine();
    const auto holdings = machine.open_for_listing("proc/self").and_then([&](const os::Folder& self) {
        return sources::read_holdings(machine, self);
    });
    return holdings && holdings->has(sources::Holdings::Node::Kind::kfd);
}

} // namespace

const char* gpuward_started_runtime() {
    // Both questions fail until hsa_init or cuInit has been called. NVML opens CUDA's devices too, so those say
    // nothing.
    constexpr int hsa_major_version = 0;
    std::uint16_t major = 0;
    int devices = 0;
    if (has_kfd_open() ||
        loaded_function_succeeds("libhsa-runtime64.so.1", "hsa_system_get_info", hsa_major_version, &major))
        return "ROCm";
    if (loaded_function_succeeds("libcuda.so.1", "cuDeviceGetCount", &devices)) return "CUDA";
    return nullptr;
}
