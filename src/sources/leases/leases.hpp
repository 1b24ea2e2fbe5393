#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "sources/leases/lease_board.hpp"
#include "sources/leases/live_processes.hpp"
#include "sources/origin.hpp"

// Reading who has leased what.
namespace gpuward::sources {

/// GPUWARD_STATE_DIR; else a folder that every Linux has and no user can replace, or none under a root.
std::optional<std::string> lease_folder_for(const Origin& origin);

/// Whether any run holds or wants a GPU.
Result<bool> has_lease_marks(const std::string& folder);

/// `gpu_ids` are those of all GPUs, by index.
std::vector<Lease> read_leases(const std::string& folder, const std::vector<std::string>& gpu_ids);

struct LeaseHolder {
    int pid = 0;    // the command; 0 where it is out of sight
    int keeper = 0; // 0 where it is gone or out of sight
    bool shared = false;
    bool pid_is_claim = false; // only the keeper's word says so
    std::optional<std::uint32_t> detail{};

    bool operator==(const LeaseHolder&) const = default;
};

/// The detail of a command's `held` and `kept` marks. Two of them never adjoin, which would merge their locks.
std::uint32_t lease_detail(int pid, bool shared);

/// Without leases whose command has ended and whose keeper is about to follow.
std::vector<LeaseHolder> holders_of(const LeaseBoard& board, std::string_view gpu_id, const LiveProcesses& processes);

/// Without its GPUs. A user whom /etc/passwd does not list is left unnamed, since a directory server can hang.
Lease describe_holder(const LeaseHolder& holder, const LiveProcesses& processes);

} // namespace gpuward::sources
