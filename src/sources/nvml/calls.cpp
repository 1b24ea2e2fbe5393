#include "sources/nvml/calls.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "model/snapshot.hpp"

namespace gpuward::sources::nvml {
namespace {

using Long = unsigned long long;
// One function takes no size, so this is twice the longest text that the header allows.
using TextBuffer = std::array<char, 2 * abi::device_name_v2_buffer_size>;

/// The arguments' types spell out the function's signature.
template <class... Arguments>
int call(void* function, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

std::string text_of(std::span<const char> buffer) {
    return {buffer.data(), ::strnlen(buffer.data(), buffer.size())};
}

Answer start(void* function, const Target&, Question) {
    return {call(function)};
}

Answer count_gpus(void* function, const Target&, Question) {
    unsigned count = 0;
    const int status = call(function, &count);
    return {status, {count}};
}

Answer open_gpu(void* function, const Target& target, Question) {
    Answer answer{status::function_not_found};
    if (!target.mig) answer.status = call(function, *target.gpu, &answer.handle);
    return answer;
}

Answer open_mig_device(void* function, const Target& target, Question) {
    Answer answer{status::function_not_found};
    if (target.mig) answer.status = call(function, target.handle, *target.mig, &answer.handle);
    return answer;
}

Answer system_text(void* function, const Target&, Question) {
    TextBuffer buffer{};
    const int status = call(function, buffer.data(), abi::device_name_v2_buffer_size);
    return {status, {}, text_of(buffer)};
}

Answer text(void* function, const Target& target, Question) {
    TextBuffer buffer{};
    const int status = call(function, target.handle, buffer.data(), abi::device_name_v2_buffer_size);
    return {status, {}, text_of(buffer)};
}

Answer unsized_text(void* function, const Target& target, Question) {
    TextBuffer buffer{};
    const int status = call(function, target.handle, buffer.data());
    return {status, {}, text_of(buffer)};
}

/// f(device, `Selectors` of the question's numbers, `Count` pointers to results).
template <class Number, std::size_t Count = 1, std::size_t Selectors = 0>
Answer numbers(void* function, const Target& target, Question question) {
    std::array<Number, Count> results{};
    const auto fill = [&](auto&... result) {
        if constexpr (Selectors == 0)
            return call(function, target.handle, &result...);
        else if constexpr (Selectors == 1)
            return call(function, target.handle, question.first, &result...);
        else
            return call(function, target.handle, question.first, question.second, &result...);
    };
    const int status = std::apply(fill, results);
    return {status, {results.begin(), results.end()}};
}

constexpr auto word = numbers<unsigned>;
constexpr auto two_words = numbers<unsigned, 2>;
constexpr auto word_of = numbers<unsigned, 1, 1>;
constexpr auto long_word = numbers<Long>;
constexpr auto long_word_of_two = numbers<Long, 1, 2>;

template <class Struct>
constexpr unsigned version_of = 1;
template <>
constexpr unsigned version_of<abi::MemoryV2> = 2;
template <>
constexpr unsigned version_of<abi::GpuFabricInfoV2> = 2;
template <>
constexpr unsigned version_of<abi::GpuFabricInfoV3> = 3;

/// f(device, struct*), of which these members are the answer.
template <class Struct, auto... Members>
Answer members(void* function, const Target& target, Question) {
    // NVIDIA's Python bindings give one struct a word more than its header does, so a library may write past the end.
    std::array<Struct, 2> with_room{};
    Struct& result = with_room.front();
    if constexpr (requires { result.version; }) result.version = abi::struct_version<Struct>(version_of<Struct>);
    const int status = call(function, target.handle, &result);
    return {status, {static_cast<std::uint64_t>(result.*Members)...}};
}

template <class Info, auto... Health>
constexpr auto fabric = members<Info, &Info::state, &Info::status, Health...>;

template <bool OfLink>
Answer pci(void* function, const Target& target, Question question) {
    abi::PciInfo info{};
    const int status =
        OfLink ? call(function, target.handle, question.first, &info) : call(function, target.handle, &info);
    // Older versions of the call fill in only the first of the two texts.
    auto address = PciAddress::parse(text_of(info.bus_id));
    if (!address) address = PciAddress::parse(text_of(info.bus_id_legacy));
    if (!address)
        address = {info.domain, static_cast<std::uint8_t>(info.bus), static_cast<std::uint8_t>(info.device), 0};
    return {status, {info.pci_device_id, info.pci_sub_system_id}, address->text()};
}

Answer field_value(void* function, const Target& target, Question question) {
    abi::FieldValue field{
        .field_id = question.first, .scope_id = question.second, .nvml_return = status::not_supported};
    const int status = call(function, target.handle, 1, &field);
    if (status != status::success || field.nvml_return != status::success) return {status ? status : field.nvml_return};
    switch (field.value_type) {
    case abi::value_type_unsigned_short: return {status, {static_cast<std::uint16_t>(field.value)}};
    case abi::value_type_unsigned_int:
    case abi::value_type_signed_int: return {status, {static_cast<std::uint32_t>(field.value)}};
    case abi::value_type_unsigned_long:
    case abi::value_type_signed_long_long:
    case abi::value_type_unsigned_long_long: return {status, {field.value}};
    default: return {};
    }
}

Answer memory_temperature(void* function, const Target& target, Question) {
    return field_value(function, target, {Topic::field, abi::fi_dev_memory_temp});
}

Answer errors_at_location(void* function, const Target& target, Question question) {
    Long count = 0;
    const int status = call(function, target.handle, question.first, abi::volatile_ecc, question.second, &count);
    return {status, {count}};
}

/// NVML says how much room a list needs, but the list may have grown again by the next call.
template <class Item, class Fill>
int fill_list(std::vector<Item>& items, Fill fill) {
    constexpr int most_tries = 16;
    std::size_t room = 64;
    for (int tries = 0; tries < most_tries && room <= 4 * process_limit; ++tries) {
        items.assign(room, Item{});
        auto count = static_cast<unsigned>(room);
        const int status = fill(count);
        if (status != status::insufficient_size && (status != status::success || count <= room)) {
            items.resize(status == status::success ? count : 0);
            return status;
        }
        room = 2 * std::max<std::size_t>(room, count);
    }
    items.clear();
    return status::insufficient_size;
}

template <class Info>
Answer processes(void* function, const Target& target, Question) {
    std::vector<Info> infos;
    Answer answer{
        fill_list(infos, [&](unsigned& count) { return call(function, target.handle, &count, infos.data()); })};
    for (const Info& info : infos) {
        answer.numbers.insert(answer.numbers.end(), {info.pid, info.used_gpu_memory});
        if constexpr (std::is_same_v<Info, abi::ProcessInfo>)
            answer.numbers.insert(answer.numbers.end(), {info.gpu_instance_id, info.compute_instance_id});
        else
            answer.numbers.insert(answer.numbers.end(), {UINT32_MAX, UINT32_MAX});
    }
    return answer;
}

Answer process_loads(void* function, const Target& target, Question) {
    // The driver samples about once a second at the slowest, and keeps older samples that no longer tell.
    const auto since = static_cast<Long>(unix_milliseconds(shifted(std::chrono::system_clock::now(), Seconds(-2))));
    std::vector<abi::ProcessUtilizationSample> samples;
    Answer answer{fill_list(
        samples, [&](unsigned& count) { return call(function, target.handle, samples.data(), &count, since * 1000); })};
    std::ranges::stable_sort(samples, {}, &abi::ProcessUtilizationSample::time_stamp);
    for (const auto& sample : samples) answer.numbers.insert(answer.numbers.end(), {sample.pid, sample.sm_util});
    return answer;
}

template <bool WithTimes>
Answer retired_pages(void* function, const Target& target, Question question) {
    std::vector<Long> pages;
    const int status = fill_list(pages, [&](unsigned& count) {
        std::vector<Long> times(pages.size());
        return WithTimes ? call(function, target.handle, question.first, &count, pages.data(), times.data())
                         : call(function, target.handle, question.first, &count, pages.data());
    });
    return {status, {pages.size()}};
}

using T = Topic;
using namespace abi;

// clang-format off
constexpr Call table[] = {
    {T::start, "nvmlInit_v2", start},
    {T::start, "nvmlInit", start},
    {T::count, "nvmlDeviceGetCount_v2", count_gpus},
    {T::count, "nvmlDeviceGetCount", count_gpus},
    {T::driver_version, "nvmlSystemGetDriverVersion", system_text},
    {T::open, "nvmlDeviceGetHandleByIndex_v2", open_gpu},
    {T::open, "nvmlDeviceGetHandleByIndex", open_gpu},
    {T::open, "nvmlDeviceGetMigDeviceHandleByIndex", open_mig_device},
    {T::pci, "nvmlDeviceGetPciInfo_v3", pci<false>},
    {T::pci, "nvmlDeviceGetPciInfo_v2", pci<false>},
    {T::pci, "nvmlDeviceGetPciInfo", pci<false>},
    {T::uuid, "nvmlDeviceGetUUID", text},
    {T::minor, "nvmlDeviceGetMinorNumber", word},
    {T::name, "nvmlDeviceGetName", text},
    {T::serial, "nvmlDeviceGetSerial", text},
    {T::part_number, "nvmlDeviceGetBoardPartNumber", text},
    {T::vbios_version, "nvmlDeviceGetVbiosVersion", text},
    {T::inforom_version, "nvmlDeviceGetInforomImageVersion", text},
    {T::gsp_version, "nvmlDeviceGetGspFirmwareVersion", unsized_text},
    {T::compute_capability, "nvmlDeviceGetCudaComputeCapability", numbers<int, 2>},
    {T::compute_mode, "nvmlDeviceGetComputeMode", word},
    {T::persistence_mode, "nvmlDeviceGetPersistenceMode", word},
    {T::display_active, "nvmlDeviceGetDisplayActive", word},
    {T::display_mode, "nvmlDeviceGetDisplayMode", word},
    {T::performance_state, "nvmlDeviceGetPerformanceState", word},
    {T::virtualization, "nvmlDeviceGetVirtualizationMode", word},
    {T::mig_mode, "nvmlDeviceGetMigMode", two_words},
    {T::mig_limit, "nvmlDeviceGetMaxMigDeviceCount", word},
    {T::gpu_instance, "nvmlDeviceGetGpuInstanceId", word},
    {T::compute_instance, "nvmlDeviceGetComputeInstanceId", word},
    {T::multiprocessors, "nvmlDeviceGetAttributes_v2", members<DeviceAttributes, &DeviceAttributes::multiprocessor_count>},
    {T::memory, "nvmlDeviceGetMemoryInfo_v2", members<MemoryV2, &MemoryV2::total, &MemoryV2::used, &MemoryV2::reserved>},
    {T::memory, "nvmlDeviceGetMemoryInfo", members<Memory, &Memory::total, &Memory::used>},
    {T::numa_node, "nvmlDeviceGetNumaNodeId", word},
    {T::bar1, "nvmlDeviceGetBAR1MemoryInfo", members<Bar1Memory, &Bar1Memory::bar1_total, &Bar1Memory::bar1_used>},
    {T::utilization, "nvmlDeviceGetUtilizationRates", members<Utilization, &Utilization::gpu, &Utilization::memory>},
    {T::encoder, "nvmlDeviceGetEncoderUtilization", two_words},
    {T::decoder, "nvmlDeviceGetDecoderUtilization", two_words},
    {T::temperature, "nvmlDeviceGetTemperatureV", members<Temperature, &Temperature::temperature>},
    {T::temperature, "nvmlDeviceGetTemperature", word_of},
    {T::memory_temperature, "nvmlDeviceGetFieldValues", memory_temperature},
    {T::temperature_limit, "nvmlDeviceGetTemperatureThreshold", word_of},
    {T::temperature_margin, "nvmlDeviceGetMarginTemperature", members<MarginTemperature, &MarginTemperature::margin_temperature>},
    {T::field, "nvmlDeviceGetFieldValues", field_value},
    {T::fan, "nvmlDeviceGetFanSpeed_v2", word_of},
    {T::fan, "nvmlDeviceGetFanSpeed", word},
    {T::power, "nvmlDeviceGetPowerUsage", word},
    {T::power_cap, "nvmlDeviceGetEnforcedPowerLimit", word},
    {T::power_cap, "nvmlDeviceGetPowerManagementLimit", word},
    {T::power_cap_default, "nvmlDeviceGetPowerManagementDefaultLimit", word},
    {T::power_cap_range, "nvmlDeviceGetPowerManagementLimitConstraints", two_words},
    {T::energy, "nvmlDeviceGetTotalEnergyConsumption", long_word},
    {T::clock, "nvmlDeviceGetClockInfo", word_of},
    {T::clock_max, "nvmlDeviceGetMaxClockInfo", word_of},
    {T::clock_application, "nvmlDeviceGetApplicationsClock", word_of},
    {T::clock_reasons, "nvmlDeviceGetCurrentClocksEventReasons", long_word},
    {T::clock_reasons, "nvmlDeviceGetCurrentClocksThrottleReasons", long_word},
    {T::ecc_mode, "nvmlDeviceGetEccMode", two_words},
    {T::ecc_errors, "nvmlDeviceGetTotalEccErrors", long_word_of_two},
    {T::ecc_errors_at, "nvmlDeviceGetMemoryErrorCounter", errors_at_location},
    {T::retired_pages, "nvmlDeviceGetRetiredPages_v2", retired_pages<true>},
    {T::retired_pages, "nvmlDeviceGetRetiredPages", retired_pages<false>},
    {T::retirement_pending, "nvmlDeviceGetRetiredPagesPendingStatus", word},
    {T::remapped_rows, "nvmlDeviceGetRemappedRows", numbers<unsigned, 4>},
    {T::repairs_pending, "nvmlDeviceGetRepairStatus", members<RepairStatus, &RepairStatus::b_channel_repair_pending, &RepairStatus::b_tpc_repair_pending>},
    {T::unrepairable_memory, "nvmlDeviceGetUnrepairableMemoryFlag_v1", members<UnrepairableMemoryStatusV1, &UnrepairableMemoryStatusV1::b_unrepairable_memory>},
    {T::sram_threshold, "nvmlDeviceGetSramEccErrorStatus", members<EccSramErrorStatus, &EccSramErrorStatus::b_threshold_exceeded>},
    {T::pcie_generation, "nvmlDeviceGetCurrPcieLinkGeneration", word},
    {T::pcie_generation_max, "nvmlDeviceGetMaxPcieLinkGeneration", word},
    {T::pcie_width, "nvmlDeviceGetCurrPcieLinkWidth", word},
    {T::pcie_width_max, "nvmlDeviceGetMaxPcieLinkWidth", word},
    {T::pcie_throughput, "nvmlDeviceGetPcieThroughput", word_of},
    {T::pcie_replays, "nvmlDeviceGetPcieReplayCounter", word},
    {T::link_state, "nvmlDeviceGetNvLinkState", word_of},
    {T::link_errors, "nvmlDeviceGetNvLinkErrorCounter", long_word_of_two},
    {T::link_remote_type, "nvmlDeviceGetNvLinkRemoteDeviceType", word_of},
    {T::link_remote_pci, "nvmlDeviceGetNvLinkRemotePciInfo_v2", pci<true>},
    {T::link_remote_pci, "nvmlDeviceGetNvLinkRemotePciInfo", pci<true>},
    {T::fabric, "nvmlDeviceGetGpuFabricInfoV", fabric<GpuFabricInfoV3, &GpuFabricInfoV3::health_mask, &GpuFabricInfoV3::health_summary>},
    {T::fabric, "nvmlDeviceGetGpuFabricInfoV", fabric<GpuFabricInfoV2, &GpuFabricInfoV2::health_mask>},
    {T::fabric, "nvmlDeviceGetGpuFabricInfo", fabric<GpuFabricInfo>},
    {T::compute_processes, "nvmlDeviceGetComputeRunningProcesses_v3", processes<ProcessInfo>},
    {T::compute_processes, "nvmlDeviceGetComputeRunningProcesses_v2", processes<ProcessInfo>},
    {T::compute_processes, "nvmlDeviceGetComputeRunningProcesses", processes<ProcessInfoV1>},
    {T::graphics_processes, "nvmlDeviceGetGraphicsRunningProcesses_v3", processes<ProcessInfo>},
    {T::graphics_processes, "nvmlDeviceGetGraphicsRunningProcesses_v2", processes<ProcessInfo>},
    {T::graphics_processes, "nvmlDeviceGetGraphicsRunningProcesses", processes<ProcessInfoV1>},
    {T::mps_processes, "nvmlDeviceGetMPSComputeRunningProcesses_v3", processes<ProcessInfo>},
    {T::mps_processes, "nvmlDeviceGetMPSComputeRunningProcesses_v2", processes<ProcessInfo>},
    {T::mps_processes, "nvmlDeviceGetMPSComputeRunningProcesses", processes<ProcessInfoV1>},
    {T::process_loads, "nvmlDeviceGetProcessUtilization", process_loads},
};
// clang-format on

} // namespace

std::span<const Call> calls() {
    return table;
}

} // namespace gpuward::sources::nvml
