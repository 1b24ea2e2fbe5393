#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "model/snapshot.hpp"

// What counts as new since `check --ack`, and what that command records.
namespace gpuward::checks {

/// The number as acknowledged. Nothing for another device in the slot, or a counter that has restarted since.
std::optional<std::uint64_t> acknowledged_number(const Snapshot& snapshot, const Gpu& gpu, CountMember member);

/// The events that came after the acknowledged part of the kernel's log.
std::vector<const KernelEvent*> unacknowledged_events(const Snapshot& snapshot);

/// What one `check --ack` covers.
struct AckScope {
    std::vector<int> gpus{};
    bool whole_node = false;
    std::vector<std::string> only{};  // checks; empty for all
    std::vector<std::string> named{}; // the checks for which a state that is still bad is accepted too

    bool covers(std::string_view check) const { return only.empty() || std::ranges::count(only, check) > 0; }
    bool names(std::string_view check) const { return std::ranges::count(named, check) > 0; }
};

/// The snapshot's acknowledgements, brought up to date. `findings` are those of the snapshot. What could not be read,
/// and what is still bad and was not named, keeps its earlier entry.
Acknowledged acknowledge(const Snapshot& snapshot, const std::vector<Finding>& findings, const AckScope& scope);

/// Likewise for what is remembered of the boards: their incidents end, and a named check forgets them.
void acknowledge_boards(std::vector<Board>& boards, const Snapshot& snapshot, const std::vector<Finding>& findings,
                        const AckScope& scope);

/// Whether an acknowledgement could make this finding pass.
bool could_be_acknowledged(const Finding& finding);

/// "gpuward check --ack ecc --gpus 0000:a3:00.0", which accepts nothing else. `device` is empty for the node.
std::string ack_command(std::string_view check, std::string_view device = {});

} // namespace gpuward::checks
