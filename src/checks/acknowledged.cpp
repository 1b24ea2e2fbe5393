#include "checks/acknowledged.hpp"

#include <algorithm>
#include <array>

#include "base/safe_text.hpp"
#include "checks/hardware.hpp"

namespace gpuward::checks {
namespace {

enum class Lifetime : std::uint8_t {
    boot,    // a counter that restarts when the driver loads
    lasting, // a counter kept on the board
    state,   // no counter: how the board is wired
};

struct RecordedNumber {
    std::string_view name;
    CountMember member;
    Lifetime lifetime;
};

constexpr std::array recorded_numbers{
    RecordedNumber{"ecc_uncorrectable", &Gpu::ecc_uncorrectable, Lifetime::boot},
    RecordedNumber{"ecc_correctable", &Gpu::ecc_correctable, Lifetime::boot},
    RecordedNumber{"ecc_deferred", &Gpu::ecc_deferred, Lifetime::boot},
    RecordedNumber{"pcie_replays", &Gpu::pcie_replays, Lifetime::boot},
    RecordedNumber{"pcie_errors_correctable", &Gpu::pcie_errors_correctable, Lifetime::boot},
    RecordedNumber{"pcie_errors_uncorrectable", &Gpu::pcie_errors_uncorrectable, Lifetime::boot},
    RecordedNumber{"link_errors", &Gpu::link_errors, Lifetime::boot},
    RecordedNumber{"throttle_total_ticks", &Gpu::throttle_total_ticks, Lifetime::boot},
    RecordedNumber{"throttle_thermal_ticks", &Gpu::throttle_thermal_ticks, Lifetime::boot},
    RecordedNumber{"retired_pages_failed", &Gpu::retired_pages_failed, Lifetime::lasting},
    RecordedNumber{"pcie_width", &Gpu::pcie_width, Lifetime::state},
    RecordedNumber{"links_up", &Gpu::links_up, Lifetime::state},
    RecordedNumber{"linked_devices", &Gpu::linked_devices, Lifetime::state},
};

std::string uuid_of_device(const Gpu& gpu) {
    return gpu.partition ? gpu.device_uuid.value_or("") : gpu.device_uuid.or_else(gpu.uuid).value_or("");
}

bool is_same_boot(std::string_view recorded, std::string_view now) {
    return recorded.empty() || now.empty() || recorded == now;
}

bool is_same_device(const AcknowledgedDevice& device, const Gpu& gpu) {
    const std::string uuid = uuid_of_device(gpu);
    return device.uuid.empty() || uuid.empty() || device.uuid == uuid;
}

/// How many of the log's events lie at or before the mark.
std::size_t events_up_to(const LogMark& mark, bool same_boot, const KernelLog& log) {
    const auto& events = log.events;
    if (!log.saved && log.last_sequence) {
        if (!mark.sequence || !same_boot || *mark.sequence > *log.last_sequence) return 0;
        return std::ranges::count_if(events, [&](const KernelEvent& event) { return event.sequence <= mark.sequence; });
    }
    std::size_t covered = 0;
    std::uint64_t repeats = 0;
    for (std::size_t at = 0; at < events.size() && repeats < mark.saved_repeats; ++at) {
        if (valid_utf8(events[at].line) != mark.saved_line) continue;
        ++repeats;
        covered = at + 1;
    }
    return covered;
}

void move_mark(LogMark& mark, bool same_boot, const KernelLog& log) {
    if (!same_boot) mark.sequence.reset();
    if (log.missing) return;
    if (!log.saved && log.last_sequence) {
        mark.sequence = log.last_sequence;
    } else if (!log.events.empty()) {
        mark.saved_line = valid_utf8(log.events.back().line);
        mark.saved_repeats = std::ranges::count_if(
            log.events, [&](const KernelEvent& event) { return valid_utf8(event.line) == mark.saved_line; });
    }
}

AcknowledgedDevice record_device(const Acknowledged& earlier, const Snapshot& snapshot, const Gpu& gpu) {
    const auto& gpus = snapshot.gpus;
    AcknowledgedDevice device{.uuid = uuid_of_device(gpu), .boot = snapshot.boot.id};
    device.gpus = std::ranges::count_if(gpus, [&](const Gpu& other) { return same_device(other, gpu); });
    for (const RecordedNumber& number : recorded_numbers) {
        const auto& now = gpu.*number.member;
        const auto kept = now ? std::optional(*now) : acknowledged_number(snapshot, gpu, number.member);
        if (kept) device.numbers.emplace(number.name, *kept);
    }
    const auto before = earlier.devices.find(gpu.device_id());
    if (before != earlier.devices.end()) device.log = before->second.log;
    move_mark(device.log, before != earlier.devices.end() && is_same_boot(before->second.boot, snapshot.boot.id),
              snapshot.kernel_log);
    return device;
}

} // namespace

std::optional<std::uint64_t> acknowledged_number(const Snapshot& snapshot, const Gpu& gpu, CountMember member) {
    if (!snapshot.acknowledged || snapshot.acknowledged->devices.empty()) return std::nullopt;
    const Acknowledged& state = *snapshot.acknowledged;
    const auto device = state.devices.find(gpu.device_id());
    const auto number =
        std::ranges::find_if(recorded_numbers, [&](const RecordedNumber& row) { return row.member == member; });
    if (device == state.devices.end() || number == recorded_numbers.end()) return std::nullopt;
    const auto recorded = device->second.numbers.find(number->name);
    if (recorded == device->second.numbers.end() || !is_same_device(device->second, gpu)) return std::nullopt;
    if (number->lifetime == Lifetime::boot && !is_same_boot(device->second.boot, snapshot.boot.id)) return std::nullopt;
    if (number->lifetime != Lifetime::state && (gpu.*member).value_or(recorded->second) < recorded->second) {
        return std::nullopt;
    }
    return recorded->second;
}

std::vector<const KernelEvent*> unacknowledged_events(const Snapshot& snapshot) {
    const Acknowledged state = snapshot.acknowledged.value_or(Acknowledged{});
    const KernelLog& log = snapshot.kernel_log;
    const std::string& boot = snapshot.boot.id;
    std::map<std::string, std::size_t> covered_of;
    for (const auto& [id, device] : state.devices) {
        covered_of[id] = events_up_to(device.log, is_same_boot(device.boot, boot), log);
    }
    std::vector<const KernelEvent*> fresh;
    for (std::size_t at = events_up_to(state.log, is_same_boot(state.boot, boot), log); at < log.events.size(); ++at) {
        const KernelEvent& event = log.events[at];
        if (!event.pci || at >= covered_of[event.pci->text()]) fresh.push_back(&event);
    }
    return fresh;
}

Acknowledged acknowledge(const Snapshot& snapshot, const std::vector<int>& gpus, bool whole_node) {
    const Acknowledged earlier = snapshot.acknowledged.value_or(Acknowledged{});
    Acknowledged state = earlier;
    state.time = format_time(snapshot.time);
    if (whole_node) {
        move_mark(state.log, is_same_boot(earlier.boot, snapshot.boot.id), snapshot.kernel_log);
        state.boot = snapshot.boot.id;
        state.whole_node = true;
        state.devices.clear();
        state.without_driver.clear();
        for (const UnclaimedDevice& device : snapshot.unclaimed) state.without_driver.push_back(device.pci.text());
    }
    for (const int index : gpus) {
        const Gpu& gpu = snapshot.gpus[index];
        state.devices[gpu.device_id()] = record_device(earlier, snapshot, gpu);
    }
    return state;
}

} // namespace gpuward::checks
