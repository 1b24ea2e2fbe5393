#include "sources/leases/leases.hpp"

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "base/environment.hpp"
#include "sources/processes/names.hpp"

namespace gpuward::sources {
namespace {

int pid_in(std::uint32_t detail) {
    return static_cast<int>(detail >> 2);
}

bool is_shared(const Mark& mark) {
    return (mark.detail.value_or(0) & 1) != 0;
}

/// For a command that has closed its descriptor, or has ended.
std::optional<LeaseHolder> holder_behind_keeper(const LeaseBoard& board, std::string_view gpu_id, const Mark& mark,
                                                const LiveProcesses& processes) {
    LeaseHolder holder{mark.pid, mark.pid, is_shared(mark), false, mark.detail};
    if (!mark.detail) return holder;
    const auto status = processes.status(mark.pid);
    if (!status) {
        const auto still_there = [](const Mark&) { return true; };
        if (!board.search(MarkKind::kept, gpu_id, still_there, *mark.detail, *mark.detail + 1)) return std::nullopt;
        return holder;
    }
    if (status->namespace_pids.size() > 1) return holder; // the PID in its mark is not one of ours
    holder.pid = pid_in(*mark.detail);
    holder.pid_is_claim = true;
    if (processes.has_ended(holder.pid)) return std::nullopt;
    return holder;
}

Reading<double> age_of(int pid, const LiveProcesses& processes) {
    const auto facts = processes.stat(pid);
    timespec now{};
    if (!facts || ::clock_gettime(CLOCK_BOOTTIME, &now) != 0) return Missing::denied;
    const double uptime_s = static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
    return std::max(0.0, uptime_s - static_cast<double>(facts->start_ticks) / kernel::ticks_per_second);
}

} // namespace

std::optional<std::string> lease_folder_for(const Origin& origin) {
    if (const auto moved = own_variable("GPUWARD_STATE_DIR").value_or(""); !moved.empty()) return std::string(moved);
    if (origin.root.is_machine()) return "/sys/devices";
    return std::nullopt;
}

std::uint32_t lease_detail(int pid, bool shared) {
    return static_cast<std::uint32_t>(pid) << 2 | (shared ? 1 : 0);
}

std::vector<LeaseHolder> holders_of(const LeaseBoard& board, std::string_view gpu_id, const LiveProcesses& processes) {
    // In the order that the marks are set, so that a lease passing from one to the other is not missed.
    std::vector<LeaseHolder> holders;
    board.search(MarkKind::held, gpu_id, [&](const Mark& mark) {
        holders.push_back({mark.pid, 0, is_shared(mark), false, mark.detail});
        return false;
    });
    board.search(MarkKind::kept, gpu_id, [&](const Mark& mark) {
        const auto same =
            std::ranges::find_if(holders, [&](const LeaseHolder& holder) { return holder.detail == mark.detail; });
        if (same != holders.end()) {
            same->keeper = mark.pid;
        } else if (const auto holder = holder_behind_keeper(board, gpu_id, mark, processes)) {
            holders.push_back(*holder);
        }
        return false;
    });
    return holders;
}

Lease describe_holder(const LeaseHolder& holder, const LiveProcesses& processes) {
    Lease lease{.name = Missing::denied, .user = Missing::denied, .age_s = Missing::denied, .shared = holder.shared};
    if (holder.pid == 0) return lease;
    lease.pid = holder.pid;
    auto status = processes.status(holder.pid);
    if (holder.pid_is_claim) {
        // Nobody may put a lease in another user's name.
        const auto keeper = processes.status(holder.keeper);
        if (!status || !keeper || keeper->uid != status->uid) {
            lease.pid = holder.keeper;
            status = keeper;
        }
    }
    if (!status) return lease;
    lease.name = status->name;
    lease.uid = status->uid;
    lease.user = Reading<std::string>::from(listed_user_name(os::Folder::machine(), status->uid), Missing::unsupported);
    lease.age_s = age_of(holder.keeper != 0 ? holder.keeper : holder.pid, processes);
    return lease;
}

Result<bool> has_lease_marks(const std::string& folder) {
    const auto board = LeaseBoard::open_to_look(folder);
    if (!board && board.error().system_code == ENOENT) return false;
    return board.map([](const LeaseBoard& opened) { return opened.any(); });
}

std::vector<Lease> read_leases(const std::string& folder, const std::vector<std::string>& gpu_ids) {
    const auto board = LeaseBoard::open_to_look(folder);
    const LiveProcesses processes;
    std::vector<LeaseHolder> seen;
    std::vector<Lease> leases;
    for (std::size_t gpu = 0; board && gpu < gpu_ids.size(); ++gpu) {
        for (const LeaseHolder& holder : holders_of(*board, gpu_ids[gpu], processes)) {
            const auto position = static_cast<std::size_t>(std::find(seen.begin(), seen.end(), holder) - seen.begin());
            if (position == seen.size()) {
                seen.push_back(holder);
                leases.push_back(describe_holder(holder, processes));
            }
            leases[position].gpus.push_back(static_cast<int>(gpu));
        }
    }
    return leases;
}

} // namespace gpuward::sources
