#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actions/pin/lease_board.hpp"
#include "actions/pin/live_processes.hpp"
#include "model/snapshot.hpp"
#include "sources/origin.hpp"

// Reading who has leased what.
namespace gpuward::pin {

/// GPUWARD_STATE_DIR; else a folder that every Linux has and no user can replace, or none under a root.
std::optional<std::string> lease_folder_for(const sources::Origin& origin);

/// Fills in Snapshot::leases. Three system calls where there is none.
void add_leases(Snapshot& snapshot, const sources::Origin& origin);

struct Holder {
    int pid = 0;    // the command; 0 where it is out of sight
    int keeper = 0; // 0 where it is gone or out of sight
    bool shared = false;
    bool pid_is_claim = false; // only the keeper's word says so
    std::optional<std::uint32_t> detail{};

    bool operator==(const Holder&) const = default;
};

/// The detail of a command's `held` and `kept` marks. Two of them never adjoin, which would merge their locks.
std::uint32_t lease_detail(int pid, bool shared);

/// Without leases whose command has ended and whose keeper is about to follow.
std::vector<Holder> holders_of(const LeaseBoard& board, std::string_view gpu_id, const LiveProcesses& processes);

/// Without its GPUs.
Lease describe_holder(const Holder& holder, const LiveProcesses& processes);

} // namespace gpuward::pin
