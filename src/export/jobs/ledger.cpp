#include "export/jobs/ledger.hpp"

#include <algorithm>

#include "checks/occupants.hpp"
#include "export/workload.hpp"

namespace gpuward::exporter {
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
    return {};
}

/// The driver can go on listing a process that has ended.
bool is_remnant(const Process& process) {
    return process.alive == false && !process.holder_pid;
}

} // namespace

struct Ledger::Census {
    std::map<std::string, Sighting> sightings;
    std::map<std::string, std::set<std::string>> accounts_on_device; // the empty key stands for those in no account
    std::set<std::string> devices_with_strangers;                    // processes whose cgroup was never readable

    Sharing sharing_of(const Sighting& sighting, const Snapshot& snapshot) {
        Sharing sharing = Sharing::alone;
        for (const auto& [index, gpu] : sighting.gpus) {
            const std::string device = gpu->device_id();
            if (accounts_on_device[device].size() > 1) return Sharing::shared;
            const bool sees_all =
                snapshot.processes_complete || (!gpu->partition && checks::lists_all_that_matter(snapshot, *gpu, {}));
            if (!sees_all || devices_with_strangers.contains(device)) sharing = Sharing::unsure;
        }
        return sharing;
    }
};

/// Nothing where it cannot be told.
std::optional<std::string> Ledger::account_of(const Process& process, Clock::time_point now) {
    const ProcessKey key = ProcessKey::of(process);
    if (!process.owner.unknown) {
        return (members_[key.pid_only()] = Member{key, account_key(process), now}).account;
    }
    const auto known = members_.find(key.pid_only());
    if (known == members_.end()) return std::nullopt;
    Member& member = known->second;
    if (!member.key.may_be(key)) return std::nullopt;
    member.seen = now;
    return member.account;
}

Ledger::Census Ledger::take_census(const Sample& sample) {
    Census census;
    for (const Process& process : sample.snapshot().processes) {
        if (process.gpus.empty() || is_remnant(process)) continue;
        const std::optional<std::string> account = account_of(process, sample.taken);
        for (const GpuUse& use : process.gpus) {
            const Gpu& gpu = sample.snapshot().gpus[use.gpu];
            if (!account) {
                census.devices_with_strangers.insert(gpu.device_id());
                continue;
            }
            census.accounts_on_device[gpu.device_id()].insert(*account);
            if (account->empty() || !std::ranges::binary_search(sample.gpus, use.gpu)) continue;
            Sighting& sighting = census.sightings[*account];
            sighting.processes.push_back(&process);
            sighting.gpus[use.gpu] = &gpu;
            sighting.memory_bytes = use.memory_bytes
                                        ? sighting.memory_bytes.map([&](auto sum) { return sum + use.own_bytes(); })
                                        : use.memory_bytes;
        }
    }
    std::erase_if(members_, [&](const auto& member) { return member.second.seen != sample.taken; });
    return census;
}

bool Ledger::could_be_hidden(const Entry& entry, const Snapshot& snapshot, const Census& census) {
    return std::ranges::any_of(snapshot.gpus, [&](const Gpu& gpu) {
        // The kernel lists AMD's processes without asking the GPU; other sources ask it.
        const bool unlisted = gpu.source != GpuSource::sysfs && gpu.state != GpuState::active;
        return entry.account.held_gpus().contains(gpu.id()) &&
               (unlisted || census.devices_with_strangers.contains(gpu.device_id()));
    });
}

std::vector<LogRecord> Ledger::observe(const Sample& sample) {
    const Snapshot& snapshot = sample.snapshot();
    const Sight sight{snapshot.processes_complete && snapshot.gpus_complete, snapshot.errors.size()};
    const bool newcomers_are_new = last_sight_ && !last_sight_->is_worse_than(sight);
    last_sight_ = sight;

    Census census = take_census(sample);
    for (auto& [key, sighting] : census.sightings) {
        sighting.sharing = census.sharing_of(sighting, snapshot);
        Entry& entry = entries_.try_emplace(key, Entry{Account(newcomers_are_new)}).first->second;
        entry.account.add(sighting, snapshot.time, sample.taken);
        entry.sight = sight;
    }

    std::vector<LogRecord> summaries;
    std::erase_if(entries_, [&](const auto& keyed) {
        const auto& [key, entry] = keyed;
        if (census.sightings.contains(key)) return false;
        const bool in_doubt = sight.is_worse_than(entry.sight) || could_be_hidden(entry, snapshot, census);
        if (in_doubt && sample.taken - entry.account.last_seen() < longest_doubt) return false;
        summaries.push_back(entry.account.summary(!in_doubt));
        return true;
    });
    return summaries;
}

std::vector<LogRecord> Ledger::close_all() {
    std::vector<LogRecord> summaries;
    summaries.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) summaries.push_back(entry.account.summary(false));
    entries_.clear();
    return summaries;
}

} // namespace gpuward::exporter
