#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sources/leases/leases.hpp"

namespace gpuward::pin {

/// Another run that stands between us and one GPU.
struct Blocker {
    enum class Kind : std::uint8_t { none, claimant, holder, waiter };

    Kind kind = Kind::none;
    sources::LeaseHolder who{};
    std::uint32_t places_ahead = 0; // of a waiter

    explicit operator bool() const { return kind != Kind::none; }
};

/// This process's dealings with leases and the queue. Without a board there are no blockers, and nothing is leased.
class LeaseClient {
public:
    explicit LeaseClient(std::optional<sources::LeaseBoard> board) : board_(board) {}
    /// For a process that will take GPUs and become the command.
    static Result<LeaseClient> for_command(const sources::Origin& origin);
    /// For one that only looks.
    static LeaseClient read_only(const sources::Origin& origin);

    /// An ancestor's lease is no blocker, and within it only its other descendants are.
    Blocker blocker_of(std::string_view gpu_id, bool heed_queue);
    Lease describe(const Blocker& blocker);

    /// False where another run was after one of them at the same moment.
    Result<bool> take(std::span<const std::string> gpu_ids, bool share);
    /// Later arrivals leave these GPUs to us until we take some or end.
    Result<> join_queue(std::span<const std::string> gpu_ids);

private:
    const sources::LiveProcesses& processes();
    bool descends_from(int pid, int ancestor);
    /// The nearest of our ancestors among them, or 0.
    int enclosing_run_among(const std::vector<sources::LeaseHolder>& holders);
    Blocker earlier_waiter(std::string_view gpu_id, int enclosing_run);

    std::optional<sources::LeaseBoard> board_;
    std::optional<sources::LiveProcesses> processes_;
    std::map<std::uint32_t, std::string> user_names_;
    std::vector<int> ancestors_;
    std::uint32_t ticket_ = sources::LeaseBoard::details;
};

} // namespace gpuward::pin
