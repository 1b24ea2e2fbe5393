#include "store/logged_faults.hpp"

#include <algorithm>
#include <utility>

#include "base/safe_text.hpp"
#include "kernel/kernel_log.hpp"

namespace gpuward::store {
namespace {

constexpr double hang_lasts_s = 60;
constexpr std::size_t most_logged_of_a_kind = 5;

std::optional<KernelEvent> event_from(const LoggedFault& fault) {
    std::optional<KernelEvent> event;
    kernel::read_log_records(fault.line, [&](const kernel::LogRecord& record) {
        auto message = kernel::parse_driver_message(record);
        if (!message || !message->fault) return;
        event = {std::move(*message), fault.line, record.origin, 0, fault.sequence, record.uptime_s, fault.cured};
        event->pci = PciAddress::parse(fault.device);
        if (fault.pid != 0) event->culprit = {fault.process, fault.pid};
    });
    return event;
}

} // namespace

std::string device_named_by(const KernelEvent& event) {
    return event.pci ? event.pci->text() : "";
}

EventKind kind_of(const KernelEvent& event) {
    const kernel::FaultKind& fault = *event.fault;
    const auto is_xid = [&](std::initializer_list<int> xids) {
        return fault.name == "xid" && std::ranges::count(xids, event.xid) > 0;
    };
    if (fault.severity == kernel::Severity::application) return EventKind::page_fault;
    if (fault.name == "uncorrectable" || fault.name == "poison-consumed" || is_xid({48, 94, 95, 140, 171, 172}))
        return EventKind::uncorrectable;
    if (fault.name == "off-bus" || is_xid({79})) return EventKind::loss;
    const bool is_amdgpus_hang =
        !event.from_nvidia && fault.part == kernel::Part::hang && fault.severity == kernel::Severity::fatal;
    if (is_amdgpus_hang || is_xid({46, 109, 119})) return EventKind::hang;
    const bool is_step_of_reset =
        fault.part != kernel::Part::none && fault.part != kernel::Part::hang && fault.name != "start-failed";
    return is_step_of_reset ? EventKind::reset : EventKind::fault;
}

std::string describe_logged(const KernelEvent& event) {
    std::string text(event.fault->meaning);
    if (!event.quote.empty()) text += fmt::format(": \"{}\"", event.quote);
    text = kernel::with_xid(*event.fault, event.xid, text);
    if (event.culprit && event.fault->names_culprit)
        text += fmt::format(" in {} (PID {})", event.culprit->name, event.culprit->pid);
    return text;
}

std::string describe_oom_kill(const OomKill& kill) {
    return fmt::format("the host's OOM killer ended {} (PID {}) {}", kill.name, kill.pid,
                       kill.at_cgroup_limit ? "at its limit on memory" : "when the node ran out of memory");
}

bool continues_a_hang(const std::vector<KernelEvent>& log, std::size_t position) {
    const KernelEvent& hang = log[position];
    while (position-- > 0) {
        const KernelEvent& earlier = log[position];
        if (hang.uptime_s && earlier.uptime_s && *hang.uptime_s - *earlier.uptime_s > hang_lasts_s) break;
        if (earlier.pci != hang.pci) continue;
        if (earlier.fault->part == kernel::Part::cure && (earlier.scope.empty() || earlier.scope == hang.scope)) break;
        if (kind_of(earlier) == EventKind::hang) return true;
    }
    return false;
}

bool is_of_same_boot(const FaultMemory& memory, const Snapshot& snapshot) {
    // A kernel never gives two records one number, which tells boots apart where their ids do not.
    const auto is_contradicted = [&](const LoggedFault& fault) {
        const auto event = std::ranges::find(snapshot.kernel_log.events, fault.sequence, &KernelEvent::sequence);
        return event != snapshot.kernel_log.events.end() && valid_utf8(event->line) != fault.line;
    };
    return (snapshot.boot.id.empty() || snapshot.boot.id == memory.boot) &&
           std::ranges::none_of(memory.logged, is_contradicted);
}

void keep_logged(FaultMemory& memory, const KernelEvent& logged, const PastEvent& event) {
    LoggedFault fault{*logged.sequence, valid_utf8(logged.line), event.device,
                      fmt::format("{} {}", event.rule, logged.fault->meaning), logged.cured};
    if (logged.culprit) fault.process = valid_utf8(logged.culprit->name), fault.pid = logged.culprit->pid;
    if (event.holder.kind == WorkloadKind::slurm_job) fault.job = event.holder.name;
    const auto is_alike = [&](const LoggedFault& other) {
        return other.kind == fault.kind && other.device == fault.device && other.cured == fault.cured;
    };
    if (std::cmp_greater_equal(std::ranges::count_if(memory.logged, is_alike), most_logged_of_a_kind))
        memory.logged.erase(std::ranges::find_if(memory.logged, is_alike));
    memory.logged.push_back(std::move(fault));
}

void restore_log(KernelLog& log, const FaultMemory& memory, std::optional<std::uint64_t> seen_until) {
    for (KernelEvent& event : log.events) event.is_new = !event.sequence || event.sequence > seen_until;
    const std::size_t in_the_log = log.events.size();
    for (const LoggedFault& fault : memory.logged) {
        auto event = std::ranges::find(log.events, fault.sequence, &KernelEvent::sequence);
        if (event == log.events.end()) {
            auto restored = event_from(fault);
            if (!restored) continue;
            event = log.events.insert(event, std::move(*restored));
        }
        event->job = fault.job;
    }
    if (log.events.size() == in_the_log) return;
    std::ranges::stable_sort(log.events, {}, &KernelEvent::sequence);
    // Acknowledgements name a place in the log, which may lie past the last event.
    log.last_sequence = log.missing ? UINT64_MAX : std::max(log.last_sequence, memory.sequence);
}

} // namespace gpuward::store
