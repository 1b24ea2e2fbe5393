#pragma once

#include <fmt/core.h>

#include "compat/nvidia_smi/nvidia_fields.hpp"

// How nvidia-smi writes each kind of value, without its unit. Nothing stands for "[N/A]".
namespace gpuward::nvidia_smi::nvidia_field {

using Row = const NvidiaRow&;
using Text = std::optional<std::string>;

Text as_is(const Gpu::Text& reading);
Text mebibytes(const Gpu::Count& bytes);
Text in_whole_units(const Gpu::Measure& measure);

// The device's for a MIG instance.
const Gpu::Count& total_bytes(const Gpu& gpu);
const Gpu::Count& used_bytes(const Gpu& gpu);

Text throttle_mask(Row row);
Text timestamp(Row row);
Text bus_id(Row row);
Text device_id(Row row);
Text model(Row row);
Text uuid(Row row);
Text memory_free(Row row);
Text compute_mode(Row row);
Text compute_capability(Row row);
Text mig_mode(Row row);
Text recovery_action(Row row);
Text fabric_state(Row row);
Text fabric_status(Row row);
Text process_id(Row row);
Text process_name(Row row);

template <class T, class Write>
Text written(const Reading<T>& reading, Write write) {
    return reading ? Text(write(*reading)) : std::nullopt;
}

template <auto member>
Text text(Row row) {
    return as_is(row.gpu->*member);
}

template <auto member>
Text count(Row row) {
    return written(row.gpu->*member, [](std::uint64_t value) { return std::to_string(value); });
}

template <auto member>
Text whole(Row row) {
    return in_whole_units(row.gpu->*member);
}

template <auto member>
Text watts(Row row) {
    return written(row.gpu->*member, [](double value) { return fmt::format("{:.2f}", value); });
}

template <auto member>
Text enabled(Row row) {
    return written(row.gpu->*member, [](bool on) { return on ? "Enabled" : "Disabled"; });
}

template <auto member>
Text yes_or_no(Row row) {
    return written(row.gpu->*member, [](auto value) { return value ? "Yes" : "No"; });
}

template <auto member>
Text pcie_generation(Row row) {
    return written(row.gpu->*member, [](double speed) {
        int generation = 1;
        for (const double least : {5.0, 8.0, 16.0, 32.0, 64.0}) generation += speed >= least ? 1 : 0;
        return std::to_string(generation);
    });
}

template <std::uint32_t reasons>
Text throttled(Row row) {
    return written(row.gpu->throttle_reasons,
                   [](std::uint32_t now) { return (now & reasons) ? "Active" : "Not Active"; });
}

template <auto member, int digits>
Text pci_part(Row row) {
    return row.gpu->pci ? Text(fmt::format("0x{:0{}X}", (*row.gpu->pci).*member, digits)) : std::nullopt;
}

} // namespace gpuward::nvidia_smi::nvidia_field
