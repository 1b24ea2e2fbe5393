#include "compat/gcm/sub_checks.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "compat/gcm/check_run.hpp"

namespace gpuward::gcm {
namespace {

constexpr std::size_t sub_checks_of_amd = 6;
constexpr SubCheck every_sub_check[] = {
    {"gpu_num", "gpu_num", "gpu-count", "expected"},
    {"clock_freq", "clock_freq", "clocks", "core memory"},
    {"running_procs", "running_procs", "processes", "", true},
    {"running_procs_and_kill", "running_procs_and_kill", "processes", "", true},
    {"gpu_temperature", "gpu_temp", "temperature", "max junction"},
    {"gpu_mem_usage", "mem_usage", "memory", "", true},
    {"gpu_retired_pages", "retired_pages", "retired-pages", "count pending"},
    {"ecc_uncorrected_volatile_total", "ecc_uncorrected", "ecc", "uncorrectable"},
    {"ecc_corrected_volatile_total", "ecc_corrected", "ecc", "correctable"},
    {"vbios_mismatch", "vbios_mismatch", "firmware", "vbios", false, true},
    {"row_remap", "row_remap", "retired-pages", "remap-pending remap-failed"},
    {"row_remap_pending", "row_remap_pending", "retired-pages", "remap-pending"},
    {"row_remap_failed", "row_remap_failed", "retired-pages", "remap-failed"},
};

} // namespace

std::string_view SubCheck::prefix() const {
    if (name == "vbios_mismatch") return "vbios mismatch";
    if (name == "running_procs_and_kill") return "running_procs";
    return name == "gpu_temperature" || name == "gpu_mem_usage" ? suffix : name;
}

std::span<const SubCheck> sub_checks(bool nvidia) {
    return std::span(every_sub_check).first(nvidia ? std::size(every_sub_check) : sub_checks_of_amd);
}

Result<> confirm_sub_checks(std::span<const std::string> words, const config::Toml* table, bool nvidia) {
    std::vector<std::string> asked;
    for (std::size_t at = 0; at < words.size(); ++at) {
        const std::string& word = words[at];
        if (word == "-c" || word == "--check") {
            if (++at < words.size()) asked.push_back(words[at]);
        } else if (word.starts_with("--check=") || word.starts_with("-c")) {
            asked.push_back(word.substr(word.starts_with("-c") ? 2 : word.find('=') + 1));
        }
    }
    if (asked.empty()) asked = values_in_file(table, "check");
    std::vector<std::string_view> names;
    for (const SubCheck& each : sub_checks(nvidia)) names.push_back(each.name);
    for (const std::string& name : asked) {
        if (std::ranges::count(names, name) == 0)
            return fail("--check: '{}' is not one of {}", name, join(names, ", "));
    }
    return {};
}

std::vector<Parameter> smi_check_parameters(std::string_view name) {
    const bool nvidia = is_for_nvidia(name);
    std::vector<Parameter> parameters{
        {{"check", 'c', "NAME", "a sub-check, such as gpu_num; may be repeated"}, Kind::list},
        {{"gpu_num", 0, "N", "how many GPUs there should be"}, Kind::count, "8"},
        {{"gpu_app_freq", 0, "MHZ", "the least core clock"}, Kind::number, nvidia ? "1155" : "800"},
        {{"gpu_app_mem_freq", 0, "MHZ", "the least memory clock"}, Kind::number, nvidia ? "1593" : "800"},
        {{"running_procs_retry_count", 0, "N", "looks at the processes"}, Kind::count, "3"},
        {{"running_procs_interval", 0, "SECONDS", "time between those looks"}, Kind::number, "3"},
        {{"running_procs_force_kill", 0, "BOOL", "then end the processes"}, Kind::boolean, "false"},
        {{"gpu_temperature_threshold", 0, "C", "the highest temperature"}, Kind::number},
        {{"gpu_mem_usage_threshold", 0, "MIB", "the most memory in use, above an idle GPU's"}, Kind::count, "15"},
    };
    const std::vector<Parameter> of_nvidia{
        {{"gpu_retired_pages_threshold", 0, "N", "the most retired pages of either kind"}, Kind::count, "10"},
        {{"ecc_uncorrected_volatile_threshold", 0, "N", "the most uncorrected errors"}, Kind::count, "0"},
        {{"ecc_corrected_volatile_threshold", 0, "N", "the most corrected errors"}, Kind::count, "50000000"},
        {{"gpu_vbios", 0, "VERSION", "the VBIOS that every GPU should have"}},
    };
    if (nvidia) parameters.insert(parameters.end(), of_nvidia.begin(), of_nvidia.end());
    for (const Parameter& common : common_check_parameters()) parameters.push_back(common);
    return parameters;
}

config::CheckSettings thresholds_from(const Values& values, bool nvidia) {
    config::CheckSettings checks;
    checks.clocks.min_core_mhz = values.number("gpu_app_freq");
    checks.clocks.min_memory_mhz = values.number("gpu_app_mem_freq");
    checks.temperature.max_c = values.number("gpu_temperature_threshold");
    checks.memory.allowance = values.count("gpu_mem_usage_threshold") * MiB;
    if (nvidia) checks.memory.baseline = 0;
    checks.retired_pages.max_pages = values.count("gpu_retired_pages_threshold");
    checks.ecc.max_uncorrectable = values.count("ecc_uncorrected_volatile_threshold");
    checks.ecc.max_correctable = checks.ecc.warn_correctable = values.count("ecc_corrected_volatile_threshold");
    checks.firmware.vbios = values.text("gpu_vbios");
    return checks;
}

} // namespace gpuward::gcm
