#include "sources/nvml/device.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace gpuward::sources::nvml {

Missing missing_for_status(int code) {
    switch (code) {
    case status::invalid_argument: // how a link or sensor that is not there is refused
    case status::not_supported:
    case status::not_found:
    case status::function_not_found:
    case status::no_data:
    case status::argument_version_mismatch:
    case status::deprecated: return Missing::unsupported;
    case status::no_permission:
    case status::operating_system: return Missing::denied;
    case status::timeout: return Missing::timeout;
    case status::reset_required: return Missing::resetting;
    case status::uninitialized:
    case status::driver_not_loaded:
    case status::gpu_is_lost:
    case status::gpu_not_found: return Missing::gone;
    default: return Missing::invalid;
    }
}

std::string describe_status(int code) {
    switch (code) {
    case status::library_not_found:
        return "libnvidia-ml.so.1 was not found; install the driver's libraries, or add their folder to "
               "LD_LIBRARY_PATH";
    case status::function_not_found: return "libnvidia-ml.so.1 lacks a function that every NVML has; reinstall it";
    case status::uninitialized:
    case status::driver_not_loaded: return "driver not loaded; load it with `modprobe nvidia`";
    case status::lib_rm_version_mismatch:
        return "driver/library version mismatch; reload the nvidia module, or reboot, after a driver upgrade";
    case status::no_permission: return "no permission; this user must be able to open /dev/nvidia*";
    case status::operating_system:
        return "no permission: the system blocks access; check the container's or job's devices";
    case status::gpu_not_found:
    case status::gpu_is_lost: return "the GPU is lost: it has fallen off the bus; see the kernel log, and reboot";
    case status::reset_required: return "the GPU needs a reset; run `nvidia-smi --gpu-reset`, or reboot";
    case status::insufficient_power: return "the GPU has too little power; check its power cables";
    case status::irq_issue: return "the GPU's interrupts do not arrive; see the kernel log, and reboot";
    case status::insufficient_size: return "the list kept growing while it was read";
    case status::timeout: return "the driver timed out; see the kernel log";
    default: return fmt::format("error {}; see the kernel log", code);
    }
}

std::string describe_slow_start(Seconds limit) {
    return fmt::format(
        "did not answer within {:g} s as it started; it hangs, or is slow because persistence mode is off "
        "(start nvidia-persistenced)",
        limit.count());
}

NvmlDevice::NvmlDevice(Backend& backend, Target target) : backend_(backend), target_(target) {
    const Answer opened = backend_.ask(target_, {Topic::open});
    target_.handle = opened.handle;
    if (!opened) failure_ = opened.status;
}

Answer NvmlDevice::ask(Question question) {
    if (failure_) return {*failure_};
    Answer answer = backend_.ask(target_, question);
    if (missing_for_status(answer.status) == Missing::gone) failure_ = answer.status;
    needs_reset_ |= answer.status == status::reset_required;
    return answer;
}

Reading<std::string> NvmlDevice::text(Topic topic) {
    const Answer answer = ask({topic});
    if (!answer) return missing_for_status(answer.status);
    if (trim(answer.text).empty()) return Missing::unsupported;
    return std::string(trim(answer.text));
}

Reading<int> NvmlDevice::small(Question question) {
    const auto number = count(question);
    if (!number) return number.reason();
    return *number <= INT32_MAX ? Reading(static_cast<int>(*number)) : Missing::invalid;
}

Reading<bool> NvmlDevice::flag(Question question) {
    return count(question).map([](std::uint64_t number) { return number != 0; });
}

Reading<std::uint64_t> NvmlDevice::number_in(const Answer& answer, std::size_t position) {
    if (!answer) return missing_for_status(answer.status);
    if (position >= answer.numbers.size() || answer.numbers[position] == abi::value_not_available)
        return Missing::unsupported;
    return answer.numbers[position];
}

Reading<double> NvmlDevice::measure_in(const Answer& answer, std::size_t position, double per_unit) {
    const auto number = number_in(answer, position);
    if (number == std::uint64_t{UINT32_MAX}) return Missing::unsupported;
    return number.map([&](std::uint64_t value) { return static_cast<double>(value) / per_unit; });
}

} // namespace gpuward::sources::nvml
