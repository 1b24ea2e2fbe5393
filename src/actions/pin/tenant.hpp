#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "actions/pin/leases.hpp"

namespace gpuward::pin {

/// Another run that stands between us and one GPU.
struct Rival {
    enum class Kind : std::uint8_t { none, claimant, holder, waiter };

    Kind kind = Kind::none;
    Holder who{};
    std::uint32_t places_ahead = 0; // of a waiter

    explicit operator bool() const { return kind != Kind::none; }
};

/// This process's dealings with leases and the queue. Without a board there are no rivals, and nothing is leased.
class Tenant {
public:
    explicit Tenant(std::optional<LeaseBoard> board) : board_(std::move(board)) {}
    /// For a process that will take GPUs and become the command.
    static Result<Tenant> for_command(const sources::Origin& origin);
    /// For one that only looks.
    static Tenant onlooker(const sources::Origin& origin);

    /// An ancestor's lease is no rival, and within it only its other descendants are.
    Rival rival_for(std::string_view gpu_id, bool heed_queue);
    Lease describe(const Rival& rival) { return describe_holder(rival.who, processes()); }

    /// False where another run was after one of them at the same moment.
    Result<bool> take(std::span<const std::string> gpu_ids, bool share);
    /// Later arrivals leave these GPUs to us until we take some or end.
    Result<> join_queue(std::span<const std::string> gpu_ids);

private:
    const LiveProcesses& processes();
    bool descends_from(int pid, int ancestor);
    /// The nearest of our ancestors among them, or 0.
    int landlord_among(const std::vector<Holder>& holders);
    Rival earlier_waiter(std::string_view gpu_id, int landlord);

    std::optional<LeaseBoard> board_;
    std::optional<LiveProcesses> processes_;
    std::vector<int> lineage_;
    std::uint32_t ticket_ = LeaseBoard::details;
};

} // namespace gpuward::pin
