#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "base/safe_text.hpp"
#include "base/times.hpp"
#include "base/units.hpp"
#include "model/selector.hpp"

namespace gpuward::fuzz {

/// Selectors, sizes, durations, times and addresses as users type them, and users' bytes on their way out.
void fuzz_typed_text(std::string_view input) {
    std::vector<Gpu> gpus(4);
    for (int i = 0; i < 4; ++i) {
        gpus[i].index = i;
        gpus[i].pci = PciAddress{0, static_cast<std::uint8_t>(3 + i / 2)};
        gpus[i].partition = i % 2;
        gpus[i].uuid = fmt::format("GPU-ab{}", i / 2);
        gpus[i].hip_index = 3 - i;
        gpus[i].render_minor = 128 + i;
    }
    for (const int index : select_gpus(input, gpus).value_or(std::vector<int>())) {
        if (index < 0 || index >= 4) __builtin_trap();
    }
    (void)parse_size(input);
    if (const auto duration = parse_duration(input)) (void)format_duration(*duration);
    const WallTime now = std::chrono::sys_days(std::chrono::year(2026) / 12 / 30);
    if (const auto time = parse_time(input, now)) {
        // An offset can carry a time out of the years that are taken.
        const auto again = parse_time(format_time(*time), now);
        if (again && *again != std::chrono::floor<std::chrono::milliseconds>(*time)) __builtin_trap();
    }
    if (const auto address = PciAddress::parse(input); address && PciAddress::parse(address->text()) != address) {
        __builtin_trap();
    }
    (void)strip_terminal_codes(input);
    if (display_width(fit_width(printable(input), 7)) > 7) __builtin_trap();
    const auto read_back = parse_json(JsonWriter().value(input).finish());
    if (!read_back || read_back->text != valid_utf8(input)) __builtin_trap();
    std::string_view rest;
    (void)parse_json(input, &rest);
}

} // namespace gpuward::fuzz
