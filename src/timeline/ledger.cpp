#include "timeline/ledger.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "checks/occupants.hpp"
#include "model/workload.hpp"

namespace gpuward::timeline {
namespace {

/// An account whose job can be neither seen nor ruled out is closed after this, as not finished.
constexpr std::chrono::minutes longest_doubt{15};

std::string account_key(const Process& process) {
    const Workload work = Workload::of(process.owner);
    switch (work.kind) {
    case WorkloadKind::none: break;
    case WorkloadKind::slurm_job:
        // The SLUID comes first because every sample has it, whereas the search for the job's number can fail.
        if (work.trusted) return work.sluid.empty() ? "job " + work.id : "sluid " + work.sluid;
        break;
    case WorkloadKind::pod: return "pod " + work.id;
    case WorkloadKind::container:
        // Users name their rootless containers themselves, and could take the name of another's.
        return "container " + work.id + (work.trusted ? "" : " of " + user_of(process));
    }
    return process.uid ? fmt::format("user {}", *process.uid) : "";
}

/// An account that lasts for months, and moves from GPU to GPU, goes on under a new record.
bool has_grown_long(const Account& account) {
    return account.holds.size() > 64 + 4 * account.loads.size();
}

Stretch closed_stretch(const Account& account, bool finished, Seconds gone_after) {
    Stretch stretch = account.stretch();
    stretch.is_open = false;
    stretch.finished = finished;
    stretch.gone_by = shifted(stretch.end, gone_after);
    return stretch;
}

/// The driver can go on listing a process that has ended.
bool has_left(const Process& process) {
    return process.alive == false && !process.holder_pid;
}

} // namespace

/// Who is on which device in one sample.
struct Ledger::Occupancy {
    std::map<std::string, WorkloadUse> workloads;                    // by account
    std::map<std::string, std::set<std::string>> accounts_on_device; // the empty key stands for those in no account
    std::set<std::string> devices_with_unknown_owners; // which have a process whose cgroup was never readable

    Sharing sharing_of(const WorkloadUse& work, const Snapshot& snapshot) {
        Sharing sharing = Sharing::alone;
        for (const auto& [index, gpu] : work.gpus) {
            const std::string device = gpu->device_id();
            if (accounts_on_device[device].size() > 1) return Sharing::shared;
            const bool sees_all =
                snapshot.processes_complete || (!gpu->partition && checks::lists_all_that_matter(snapshot, *gpu, {}));
            if (!sees_all || devices_with_unknown_owners.contains(device)) sharing = Sharing::unsure;
        }
        return sharing;
    }

    bool could_hide(const Account& account, const Snapshot& snapshot) const {
        return std::ranges::any_of(snapshot.gpus, [&](const Gpu& gpu) {
            // The kernel lists AMD's processes without asking the GPU; other sources ask it.
            const bool unlisted = gpu.source != GpuSource::sysfs && gpu.state != GpuState::active;
            return account.held_gpus.contains(gpu.id()) &&
                   (unlisted || devices_with_unknown_owners.contains(gpu.device_id()));
        });
    }
};

/// Nothing where its cgroup cannot be read and never could be.
std::optional<std::string> Ledger::account_of(const Process& process, Clock::time_point now) {
    const ProcessKey key = ProcessKey::of(process);
    if (!process.owner.unknown) {
        return (billed_[key.pid_only()] = BilledProcess{key, account_key(process), now}).account;
    }
    const auto known = billed_.find(key.pid_only());
    if (known == billed_.end()) return std::nullopt;
    BilledProcess& billed = known->second;
    if (!billed.key.may_be(key)) return std::nullopt;
    billed.seen = now;
    return billed.account;
}

Ledger::Occupancy Ledger::occupancy_of(const Sample& sample) {
    Occupancy occupancy;
    for (const Process& process : sample.snapshot().processes) {
        if (process.gpus.empty() || has_left(process)) continue;
        const std::optional<std::string> account = account_of(process, sample.taken);
        for (const GpuUse& use : process.gpus) {
            const Gpu& gpu = sample.snapshot().gpus[use.gpu];
            if (!account) {
                occupancy.devices_with_unknown_owners.insert(gpu.device_id());
                continue;
            }
            occupancy.accounts_on_device[gpu.device_id()].insert(*account);
            if (account->empty() || !std::ranges::binary_search(sample.gpus, use.gpu)) continue;
            WorkloadUse& work = occupancy.workloads[*account];
            work.processes.push_back(&process);
            work.gpus[use.gpu] = &gpu;
            auto& memory = work.memory_by_gpu.try_emplace(use.gpu, 0).first->second;
            memory = use.memory_bytes ? memory.map([&](auto sum) { return sum + use.own_bytes(); }) : use.memory_bytes;
        }
    }
    std::erase_if(billed_, [&](const auto& billed) { return billed.second.seen != sample.taken; });
    return occupancy;
}

std::vector<Stretch> Ledger::observe(const Sample& sample) {
    const Snapshot& snapshot = sample.snapshot();
    const SampleCoverage coverage{snapshot.processes_complete && snapshot.gpus_complete, snapshot.errors.size()};
    const bool newcomers_are_new = last_coverage_ && !last_coverage_->is_worse_than(coverage);
    last_coverage_ = coverage;

    Occupancy occupancy = occupancy_of(sample);
    std::vector<Stretch> closed;
    shares_.clear();
    for (auto& [key, work] : occupancy.workloads) {
        work.sharing = occupancy.sharing_of(work, snapshot);
        auto found = open_.find(key);
        const bool goes_on_anew =
            found != open_.end() && (sample.clock_was_set || has_grown_long(found->second.account));
        if (goes_on_anew) {
            // The old record ends by the old clock, at the very sample with which the new one begins.
            Account& old = found->second.account;
            const Seconds at = sample.taken - found->second.opened;
            old.add(work, shifted(old.start, at), at);
            closed.push_back(closed_stretch(old, false, {}));
        }
        if (found == open_.end() || goes_on_anew) {
            const Account fresh{.id = new_stretch_id(sample.time),
                                .start = sample.time,
                                .seen_from_start = newcomers_are_new && !goes_on_anew};
            found = open_.insert_or_assign(key, OpenAccount{fresh, sample.taken}).first;
        }
        OpenAccount& open = found->second;
        open.account.add(work, sample.time, sample.taken - open.opened);
        open.coverage = coverage;
        for (const auto& [gpu, bytes] : work.memory_by_gpu) {
            shares_.push_back({open.account.id, static_cast<std::size_t>(gpu)});
            if (bytes) shares_.back().memory_bytes = *bytes;
        }
    }

    std::erase_if(open_, [&](const auto& keyed) {
        const auto& [key, open] = keyed;
        if (occupancy.workloads.contains(key)) return false;
        const Seconds unseen_for = sample.taken - open.opened - open.account.duration;
        const bool in_doubt = coverage.is_worse_than(open.coverage) || occupancy.could_hide(open.account, snapshot);
        if (in_doubt && unseen_for < longest_doubt && !sample.clock_was_set) return false;
        closed.push_back(closed_stretch(open.account, !in_doubt, unseen_for));
        return true;
    });
    return closed;
}

std::vector<Stretch> Ledger::close_all() {
    return mapped(std::exchange(open_, {}),
                  [](const auto& keyed) { return closed_stretch(keyed.second.account, false, {}); });
}

std::vector<Stretch> Ledger::open_stretches() const {
    return mapped(open_, [](const auto& keyed) { return keyed.second.account.stretch(); });
}

} // namespace gpuward::timeline
