#include "actions/audit/fault_watch.hpp"

#include <algorithm>

#include "sources/node_state.hpp"
#include "store/notice.hpp"

namespace gpuward::audit {
namespace {

constexpr Needs fault_needs = Needs::ecc | Needs::kernel_log;

/// What the first look could not read may be older than the command.
void keep_what_both_read(Snapshot& after, const Snapshot& before) {
    if (before.kernel_log.missing) after.kernel_log = before.kernel_log;
    for (Gpu& gpu : after.gpus) {
        const auto earlier = std::ranges::find(before.gpus, gpu.id(), &Gpu::id);
        if (earlier == before.gpus.end()) {
            gpu.ecc_uncorrectable = Missing::unread;
        } else if (!earlier->ecc_uncorrectable) {
            gpu.ecc_uncorrectable = earlier->ecc_uncorrectable;
        }
    }
}

bool has_device(const history::JobEvidence& evidence, std::string_view device) {
    return std::ranges::any_of(evidence.gpus,
                               [&](const history::GpuWatch& watch) { return device_of(watch.gpu.id) == device; });
}

std::vector<std::string> blind_spots_of(const Snapshot& after, const history::JobEvidence& evidence) {
    std::vector<std::string> spots;
    if (after.kernel_log.missing)
        spots.push_back(fmt::format("the kernel's log was not read ({})", after.kernel_log.problem));
    const auto is_unread = [&](const Gpu& gpu) {
        return !gpu.ecc_uncorrectable && !gpu.ecc_uncorrectable.missing_as(Missing::unsupported) &&
               has_device(evidence, gpu.device_id());
    };
    if (std::ranges::any_of(after.gpus, is_unread)) spots.emplace_back("not every ECC counter could be read");
    return spots;
}

} // namespace

FaultWatch::FaultWatch(sources::Collector& collector, Seconds read_timeout)
    : collector_(collector),
      read_timeout_(read_timeout),
      before_(collector.collect({.needs = fault_needs | Needs::leases, .timeout = read_timeout})) {}

std::vector<std::string> FaultWatch::finish(history::JobEvidence& evidence, const std::set<int>& pids) {
    auto after = before_ ? collector_.collect({.needs = fault_needs, .timeout = read_timeout_}) : before_;
    if (!after) return {"faults could not be looked for: " + after.error().message};
    keep_what_both_read(*after, *before_);
    evidence.start = before_->time;
    evidence.end = after->time;

    store::FaultMemory memory;
    store::notice(memory, {.snapshot = *before_});
    const os::Folder& root = collector_.origin().root;
    evidence.events = store::notice(
        memory, {.snapshot = *after,
                 .log_seen = before_->time,
                 .counters_seen = before_->time,
                 .has_left_the_bus = [&](const std::string& slot) { return sources::has_left_the_bus(root, slot); },
                 .whose =
                     [&](const PastEvent& event, const std::string&) {
                         return pids.contains(event.pid) ? Holder{.name = "the command"} : Holder();
                     }});
    std::erase_if(evidence.events, [&](const PastEvent& event) {
        const bool is_a_programs = is_a_programs_own(event.kind);
        return event.holder.name.empty() && (is_a_programs || !has_device(evidence, event.device));
    });
    return blind_spots_of(*after, evidence);
}

} // namespace gpuward::audit
