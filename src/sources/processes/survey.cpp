#include "sources/processes/survey.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "sources/processes/assembly.hpp"

namespace gpuward::sources {
namespace {

constexpr std::string_view kfd_proc_path = "sys/class/kfd/kfd/proc";

/// A caller that remembers for less than this, as audit does, wants to see each queue as soon as it is made.
constexpr Seconds least_span_to_recall_queues{30};

struct OccupancyQuestion {
    int pid;
    int gpu;
    std::vector<std::string> contexts;
};

} // namespace

Survey::Survey(const Request& request, std::shared_ptr<UserNames> users, std::shared_ptr<const Recollection> earlier)
    : needs_(request.needs),
      remember_for_(request.cache_lifetime),
      users_(std::move(users)),
      earlier_(std::move(earlier)) {}

void Survey::look_around(const Round& round) {
    std::call_once(looked_around_, [&] {
        if (!wants(all_process_needs)) return;
        view_ = look_at_proc(round.root());
        if (wants_identity()) uptime_s_ = view_.uptime_s();
        publish([&] {
            evidence_.shows_host_pids = view_.shows_host_pids;
            evidence_.shows_our_pids = view_.shows_our_pids;
        });
    });
}

void Survey::read_kernel(Round& round, const std::vector<GpuIdentity>& gpus) {
    if (gpus.empty()) return;
    publish([&] { gpus_ = WatchedGpus(gpus); });
    start(round, Step::record, "kfd processes", [this](Round& running) { list_records(running); });
}

void Survey::add_reported(Round& round, std::vector<ReportedUse> uses, ReportedPids pids) {
    look_around(round);
    const bool are_local = pids == ReportedPids::of_the_caller && !(view_.shows_host_pids && view_.shows_our_pids);
    publish([&] {
        auto& reported = are_local ? evidence_.reported_by_local_pid : evidence_.reported;
        reported.insert(reported.end(), uses.begin(), uses.end());
        evidence_.reports_omit_other_namespaces |= are_local;
    });
    if (!(are_local ? view_.shows_our_pids : view_.shows_host_pids)) return;
    for (const ReportedUse& use : uses) identify(round, use.pid);
}

void Survey::list_records(Round& round) {
    look_around(round);
    os::Io<std::vector<int>> pids = std::vector<int>();
    if (gpus_.has_any_in_kfd()) {
        const auto folder = round.root().open_for_listing(kfd_proc_path);
        if (folder) kfd_proc_ = *folder;
        pids = folder ? list_pids(*folder) : tl::unexpected(folder.error());
    }
    if (!pids || pids->size() > process_limit) {
        const int error = pids ? EFBIG : pids.error();
        const bool is_denied = os::missing_for(error) == Missing::denied;
        publish([&] { evidence_.records_unknown = is_denied ? Missing::denied : Missing::invalid; });
        const std::string cause = pids ? "more than 1,000,000 of them" : describe_errno(error);
        const auto message = fmt::format("cannot list the compute processes in /{}: {}", kfd_proc_path, cause);
        error == ENOENT ? round.note(message) : round.report_error(message);
        pids = std::vector<int>();
    }

    const bool seeks_holders = !view_.shows_host_pids && wants_identity() && !pids->empty();
    const bool needs_walk = wants(Needs::graphics_clients) || seeks_holders;
    const bool walks_now = needs_walk && !(earlier_->walked_at && is_recent(*earlier_->walked_at));
    walks_with_records_ = walks_now && view_.shows_host_pids;
    walk_planned_ = needs_walk;
    putting_off_ = walks_with_records_;

    records_to_read_ = static_cast<int>(pids->size());
    for (const int pid : *pids) {
        start(round, Step::record, "kfd " + std::to_string(pid),
              [this, pid](Round& running) { read_record(running, pid); });
    }
    if (walks_now) {
        std::ranges::sort(*pids);
        walk_all(round, walks_with_records_ ? *pids : std::vector<int>());
    } else if (needs_walk) {
        recall_descriptors(round);
    }
}

/// Queues and PASIDs are a quarter of a sample's reads. They are taken as unchanged while the process has memory on the
/// same GPUs.
Reading<KfdRecord> Survey::read_or_recall_record(int pid) {
    if (remember_for_ < least_span_to_recall_queues || !wants(Needs::process_queues) ||
        wants(Needs::process_occupancy)) {
        return read_kfd_record(kfd_proc_, pid, gpus_, needs_);
    }
    const auto earlier = earlier_->queues.find(pid);
    if (earlier != earlier_->queues.end() && is_recent(earlier->second.counted_at)) {
        const KfdRecord& before = earlier->second.record;
        const auto now = read_kfd_record(kfd_proc_, pid, gpus_, Needs::process_memory);
        if (now && std::ranges::equal(now->uses, before.uses, {}, &GpuUse::gpu, &GpuUse::gpu)) {
            KfdRecord record = *now;
            record.pasid = before.pasid;
            for (std::size_t at = 0; at < record.uses.size(); ++at) record.uses[at].queues = before.uses[at].queues;
            publish([&] { queues_.insert(*earlier); });
            return record;
        }
    }
    auto record = read_kfd_record(kfd_proc_, pid, gpus_, needs_);
    const auto is_settled = [](const GpuUse& use) {
        return use.memory_bytes.value_or(0) > 0 && use.queues.value_or(0) > 0;
    };
    if (record && !record->uses.empty() && std::ranges::all_of(record->uses, is_settled)) {
        publish([&] { queues_.emplace(pid, CountedQueues{*record, began_}); });
    }
    return record;
}

void Survey::read_record(Round& round, int pid) {
    const auto record = read_or_recall_record(pid);
    publish([&] {
        if (record) evidence_.records.emplace(pid, *record);
        if (!record && !record.missing_as(Missing::gone)) evidence_.records_unknown = record.reason();
    });
    if (record && view_.shows_host_pids) identify(round, pid);
    if (walks_with_records_) {
        walk(round, pid,
             record ? std::optional(RecordOutline{record->permitted_gpus, !record->uses.empty()}) : std::nullopt);
    }
    if (--records_to_read_ == 0 && wants(Needs::process_occupancy)) start_occupancy(round);
}

/// One task for each device, so that one that hangs never has more than one reader waiting on it.
void Survey::start_occupancy(Round& round) {
    std::map<std::string, std::vector<OccupancyQuestion>> questions;
    publish([&] {
        for (auto& [pid, record] : evidence_.records) {
            for (GpuUse& use : record.uses) {
                use.cu_occupancy = Missing::timeout;
                questions[gpus_[use.gpu].device_id()].push_back({pid, use.gpu, record.contexts});
            }
        }
    });
    for (auto& [device, on_device] : questions) {
        start(round, Step::occupancy, "occupancy " + device, [this, asked = std::move(on_device)](Round&) {
            for (const OccupancyQuestion& one : asked) {
                const auto units = read_cu_occupancy(kfd_proc_, one.pid, one.contexts, *gpus_[one.gpu].kfd_gpu_id);
                publish([&] {
                    const auto record = evidence_.records.find(one.pid);
                    if (record == evidence_.records.end()) return;
                    std::ranges::find(record->second.uses, one.gpu, &GpuUse::gpu)->cu_occupancy = units;
                });
            }
        });
    }
}

void Survey::report_unfinished(Snapshot& snapshot) {
    const auto report = [&](int count, std::string_view what) {
        if (count == 0) return;
        snapshot.errors.push_back(
            fmt::format("gave up waiting for {} of {}", what, counted(static_cast<unsigned>(count), "process")));
    };
    const int walks = unfinished(Step::descriptors) + unfinished(Step::clients);
    report(unfinished(Step::record), "the driver's record");
    report(unfinished(Step::identity) + unfinished(Step::details), "the /proc files");
    report(walks, "the descriptors");

    if (unfinished(Step::record) > 0) evidence_.records_unknown = Missing::timeout;
    const bool walk_was_whole = walks == 0 && !walk_was_denied_ && evidence_.shows_host_pids;
    if (wants(Needs::graphics_clients) && !gpus_.all().empty() && !walk_was_whole) snapshot.processes_complete = false;
}

Recollection Survey::finish(Snapshot& snapshot) {
    const std::lock_guard lock(mutex_);
    over_ = true;
    report_unfinished(snapshot);
    assemble_processes(evidence_, gpus_, *users_, needs_, snapshot);
    return remember_for_ > Seconds(0) ? recollect() : Recollection();
}

Recollection Survey::recollect() {
    Recollection next = walk_planned_ ? Recollection() : *earlier_;
    if (walk_planned_) {
        for (const auto& [pid, record] : evidence_.records) {
            const auto identity = evidence_.identities.find(pid);
            const bool has_ended = identity != evidence_.identities.end() && identity->second.alive == false;
            if (!record.uses.empty() && (has_ended || !evidence_.shows_host_pids)) next.sought.insert(pid);
        }
        // A record that appeared or was orphaned since the last walk is worth a new one.
        const bool walk_suffices = walked_all_ || std::ranges::includes(earlier_->sought, next.sought);
        if (walk_suffices) next.walked_at = walked_all_ ? began_ : earlier_->walked_at;
        next.walk_was_denied = walk_was_denied_;
        next.descriptors = std::move(evidence_.descriptors);
        next.holds_nothing = std::move(evidence_.holds_nothing);
    }
    next.queues = std::move(queues_);
    if (wants_identity()) next.identities = std::move(evidence_.identities);
    return next;
}

} // namespace gpuward::sources
