#include "checks/acknowledged.hpp"

#include <algorithm>
#include <array>

#include "base/safe_text.hpp"
#include "checks/hardware.hpp"

namespace gpuward::checks {
namespace {

using Lifetime = RecordedNumber::Lifetime;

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

void move_mark(LogMark& mark, const KernelLog& log) {
    if (log.missing) return;
    if (!log.saved && log.last_sequence) {
        mark.sequence = log.last_sequence;
    } else if (!log.events.empty()) {
        mark.saved_line = valid_utf8(log.events.back().line);
        mark.saved_repeats = std::ranges::count_if(
            log.events, [&](const KernelEvent& event) { return valid_utf8(event.line) == mark.saved_line; });
    }
}

bool is_about(const Finding& finding, std::string_view device) {
    return std::ranges::any_of(finding.ids, [&](const std::string& id) { return device_of(id) == device; });
}

/// A fault for which only a reboot or a new board helps is still there, unless a reset has worked since.
std::vector<const KernelEvent*> unrepaired_events(const Snapshot& snapshot) {
    std::vector<const KernelEvent*> left;
    for (const KernelEvent* event : unacknowledged_events(snapshot)) {
        if (event->severity() == kernel::Severity::fatal && event->fault->remedy >= kernel::Remedy::reboot)
            left.push_back(event);
        if (event->fault->part == kernel::Part::cure && event->scope.empty())
            std::erase_if(left, [&](const KernelEvent* earlier) { return earlier->pci == event->pci; });
    }
    return left;
}

class Acknowledger {
public:
    Acknowledger(const Snapshot& snapshot, const std::vector<Finding>& findings, const AckScope& scope)
        : snapshot_(snapshot),
          findings_(findings),
          scope_(scope),
          earlier_(snapshot.acknowledged.value_or(Acknowledged{})) {
        // Naming the GPU says that it was looked at, just as naming the check does.
        if (scope.whole_node && !scope.names("kernel-log")) unrepaired_ = unrepaired_events(snapshot);
    }

    Acknowledged result() const {
        Acknowledged state = earlier_;
        state.time = format_time(snapshot_.time);
        if (scope_.whole_node) record_node(state);
        for (const int index : scope_.gpus) {
            const Gpu& gpu = snapshot_.gpus[index];
            state.devices[gpu.device_id()] = record_device(gpu);
        }
        return state;
    }

private:
    bool accepts(std::string_view check, std::string_view rule, std::string_view device) const {
        const auto is_still_bad = [&](const Finding& finding) {
            return finding.check == check && finding.rule == rule && finding.verdict > Verdict::pass &&
                   is_about(finding, device);
        };
        return scope_.names(check) || (scope_.covers(check) && std::ranges::none_of(findings_, is_still_bad));
    }

    void record_node(Acknowledged& state) const {
        if (!is_same_boot(earlier_.boot, snapshot_.boot.id)) state.log.sequence.reset();
        state.boot = snapshot_.boot.id;
        if (scope_.covers("kernel-log") && unrepaired_.empty()) move_mark(state.log, snapshot_.kernel_log);
        if (!scope_.covers("gpu-count")) return;
        state.whole_node = true;
        std::erase_if(state.devices, [&](const auto& device) {
            const auto is_it = [&](const Gpu& gpu) { return gpu.device_id() == device.first; };
            const auto is_missed = [&](const Finding& finding) {
                return finding.check == "gpu-count" && finding.verdict > Verdict::warn &&
                       is_about(finding, device.first);
            };
            return std::ranges::none_of(snapshot_.gpus, is_it) &&
                   (scope_.names("gpu-count") || std::ranges::none_of(findings_, is_missed));
        });
        state.without_driver.clear();
        for (const UnclaimedDevice& device : snapshot_.unclaimed) {
            if (accepts("gpu-count", "bus", device.pci.text())) state.without_driver.push_back(device.pci.text());
        }
    }

    AcknowledgedDevice record_device(const Gpu& gpu) const {
        const std::string id = gpu.device_id();
        const auto found = earlier_.devices.find(id);
        const AcknowledgedDevice* before = found == earlier_.devices.end() ? nullptr : &found->second;
        AcknowledgedDevice device{.uuid = uuid_of_device(gpu), .boot = snapshot_.boot.id};
        device.gpus = std::ranges::count_if(snapshot_.gpus, [&](const Gpu& other) { return same_device(other, gpu); });
        if (before != nullptr && !accepts("gpu-count", "acknowledged", id)) device.gpus = before->gpus;
        for (const RecordedNumber& number : recorded_numbers()) {
            const auto& now = gpu.*number.member;
            const bool is_accepted = number.lifetime == Lifetime::boot ? scope_.covers(number.check)
                                                                       : accepts(number.check, number.rule, id);
            const auto kept =
                now && is_accepted ? std::optional(*now) : acknowledged_number(snapshot_, gpu, number.member);
            if (kept) device.numbers.emplace(number.name, *kept);
        }
        if (before != nullptr) device.log = before->log;
        if (before == nullptr || !is_same_boot(before->boot, snapshot_.boot.id)) device.log.sequence.reset();
        const auto is_its_own = [&](const KernelEvent* event) { return event->pci == gpu.pci; };
        if (scope_.covers("kernel-log") && std::ranges::none_of(unrepaired_, is_its_own))
            move_mark(device.log, snapshot_.kernel_log);
        return device;
    }

    const Snapshot& snapshot_;
    const std::vector<Finding>& findings_;
    const AckScope& scope_;
    Acknowledged earlier_;
    std::vector<const KernelEvent*> unrepaired_;
};

} // namespace

std::optional<std::uint64_t> acknowledged_number(const Snapshot& snapshot, const Gpu& gpu, CountMember member) {
    if (!snapshot.acknowledged || snapshot.acknowledged->devices.empty()) return std::nullopt;
    const Acknowledged& state = *snapshot.acknowledged;
    const auto device = state.devices.find(gpu.device_id());
    const auto number = std::ranges::find(recorded_numbers(), member, &RecordedNumber::member);
    if (device == state.devices.end() || number == recorded_numbers().end()) return std::nullopt;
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

Acknowledged acknowledge(const Snapshot& snapshot, const std::vector<Finding>& findings, const AckScope& scope) {
    return Acknowledger(snapshot, findings, scope).result();
}

void acknowledge_boards(std::vector<Board>& boards, const Snapshot& snapshot, const std::vector<Finding>& findings,
                        const AckScope& scope) {
    for (Board& board : boards) {
        const auto is_on_it = [&](int index) {
            return board_of(boards, snapshot.gpus[index], snapshot.gpus) == &board;
        };
        const bool is_absent = board.is_lost && scope.whole_node;
        if (!is_absent && std::ranges::none_of(scope.gpus, is_on_it)) continue;
        if (scope.covers("ecc") || scope.covers("kernel-log")) board.is_in_trouble = false;
        const auto is_its_failure = [&](const Finding& finding) {
            return finding.check == "recurrence" && finding.verdict == Verdict::fail && is_about(finding, board.slot);
        };
        if (scope.names("recurrence") && (!scope.whole_node || std::ranges::any_of(findings, is_its_failure)))
            board.incidents.clear();
        for (SelftestRecord& record : board.selftests) {
            if (!scope.names(record.check) || !is_fault(record.verdict)) continue;
            record.verdict = Verdict::pass;
            record.message += " (acknowledged)";
        }
        if (is_absent && scope.names("gpu-count")) board.is_expected = board.is_lost = false;
    }
}

bool could_be_acknowledged(const Finding& finding) {
    if (finding.check == "gpu-count") return finding.rule == "bus" && !finding.ids.empty();
    return finding.check == "kernel-log" || std::ranges::any_of(recorded_numbers(), [&](const RecordedNumber& number) {
               return number.check == finding.check && number.rule == finding.rule;
           });
}

std::string ack_command(std::string_view check, std::string_view device) {
    return fmt::format("gpuward check --ack {}{}{}", check, device.empty() ? "" : " --gpus ", device);
}

} // namespace gpuward::checks
