#include "compat/nvidia_smi/nvidia_values.hpp"

#include <algorithm>
#include <cctype>
#include <ctime>

#include "base/rounding.hpp"
#include "base/text.hpp"
#include "render/cells.hpp"
#include "sources/pci/chips.hpp"

namespace gpuward::nvidia_smi::nvidia_field {

Text as_is(const Gpu::Text& reading) {
    return written(reading, [](const std::string& value) { return value; });
}

Text mebibytes(const Gpu::Count& bytes) {
    return written(bytes, [](std::uint64_t value) { return std::to_string(value / MiB); });
}

Text in_whole_units(const Gpu::Measure& measure) {
    return written(measure, [](double value) { return std::to_string(nearest_integer(value)); });
}

const Gpu::Count& total_bytes(const Gpu& gpu) {
    return is_mig_instance(gpu) ? gpu.device_memory_total_bytes : gpu.memory_total_bytes;
}

const Gpu::Count& used_bytes(const Gpu& gpu) {
    return is_mig_instance(gpu) ? gpu.device_memory_used_bytes : gpu.memory_used_bytes;
}

Text throttle_mask(Row row) {
    return written(row.gpu->throttle_reasons, [](std::uint32_t now) {
        const auto bit = [&](std::uint32_t ours, unsigned theirs) { return (now & ours) != 0 ? theirs : 0U; };
        return fmt::format("0x{:016X}", bit(throttle::power | throttle::current, 0x4) |
                                            bit(throttle::hardware_slowdown, 0x8) | bit(throttle::thermal, 0x20) |
                                            bit(throttle::power_brake, 0x80));
    });
}

Text timestamp(Row row) {
    using namespace std::chrono;
    const std::time_t seconds = system_clock::to_time_t(row.snapshot->time);
    std::tm t{};
    if (::localtime_r(&seconds, &t) == nullptr) return std::nullopt;
    return fmt::format("{}/{:02}/{:02} {:02}:{:02}:{:02}.{:03}", t.tm_year + 1900, t.tm_mon + 1, t.tm_mday, t.tm_hour,
                       t.tm_min, t.tm_sec,
                       duration_cast<milliseconds>(row.snapshot->time.time_since_epoch()).count() % 1000);
}

Text bus_id(Row row) {
    const auto& pci = row.gpu->pci;
    if (!pci) return std::nullopt;
    return fmt::format("{:08X}:{:02X}:{:02X}.{:X}", pci->domain, pci->bus, pci->device, pci->function);
}

Text device_id(Row row) {
    const std::uint32_t maker = sources::pci_vendor_id(row.gpu->vendor);
    return written(row.gpu->pci_device_id, [&](std::uint32_t id) { return fmt::format("0x{:04X}{:04X}", id, maker); });
}

Text model(Row row) {
    return as_is(render::model_of(*row.gpu));
}

Text uuid(Row row) {
    return as_is(nvidia_uuid(*row.gpu));
}

Text memory_free(Row row) {
    const Gpu& gpu = *row.gpu;
    if (!is_mig_instance(gpu)) return mebibytes(gpu.memory_free_bytes());
    if (!total_bytes(gpu) || !used_bytes(gpu)) return std::nullopt;
    return mebibytes(*total_bytes(gpu) - std::min(*total_bytes(gpu), *used_bytes(gpu)));
}

Text compute_mode(Row row) {
    return written(row.gpu->compute_mode, [](std::string mode) {
        for (std::size_t i = 0; i < mode.size(); ++i) {
            if (mode[i] == ' ' || mode[i] == '-') mode[i] = '_';
            if (i == 0 || mode[i - 1] == '_')
                mode[i] = static_cast<char>(std::toupper(static_cast<unsigned char>(mode[i])));
        }
        return mode;
    });
}

Text compute_capability(Row row) {
    if (!row.gpu->architecture || !row.gpu->architecture->starts_with("sm_")) return std::nullopt;
    const auto version = parse_unsigned(row.gpu->architecture->substr(3));
    return version ? Text(fmt::format("{}.{}", *version / 10, *version % 10)) : std::nullopt;
}

Text mig_mode(Row row) {
    if (row.gpu->vendor != Vendor::nvidia) return std::nullopt;
    if (row.gpu->partition) return "Enabled";
    const Text capability = compute_capability(row);
    return capability == "8.0" || capability == "9.0" || capability == "10.0" ? Text("Disabled") : std::nullopt;
}

Text recovery_action(Row row) {
    constexpr std::pair<std::string_view, std::string_view> wordings[] = {{"none", "None"},
                                                                          {"reset", "Reset"},
                                                                          {"reboot", "Reboot"},
                                                                          {"drain-p2p", "Drain P2P"},
                                                                          {"drain-and-reset", "Drain and Reset"}};
    for (const auto& [ours, theirs] : wordings) {
        if (row.gpu->recovery_action.value_or("") == ours) return std::string(theirs);
    }
    return as_is(row.gpu->recovery_action);
}

Text fabric_state(Row row) {
    return written(row.gpu->fabric_state, [](const std::string& state) {
        return state == "not-started" ? "Not Started" : state == "in-progress" ? "In Progress" : "Completed";
    });
}

Text fabric_status(Row row) {
    const std::string state = row.gpu->fabric_state.value_or("");
    return state == "completed" ? Text("Success") : state == "failed" ? Text("Failure") : std::nullopt;
}

Text process_id(Row row) {
    const auto pid = row.process->local_pid ? row.process->local_pid : row.process->pid;
    return pid ? Text(std::to_string(*pid)) : std::nullopt;
}

Text process_name(Row row) {
    std::string_view command = *row.process->command;
    const std::string_view program = take_word(command);
    return program.empty() ? row.process->name.value_or("[Not Found]") : std::string(program);
}

} // namespace gpuward::nvidia_smi::nvidia_field
