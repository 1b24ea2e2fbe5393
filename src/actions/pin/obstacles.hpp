#pragma once

#include <string>
#include <vector>

#include "actions/pin/outlook.hpp"

// Says why a demand cannot be met just now.
namespace gpuward::pin {

/// What the full account wants to have been read.
constexpr Needs obstacle_needs = Needs::busy | Needs::memory | compute_process_needs;

struct Obstacle {
    Gpus gpus;
    std::string reason; // printable; empty for those that are available
};

/// To the group with this reason, or as a new one.
void add_to_its_like(std::vector<Obstacle>& groups, int gpu, std::string reason);

/// "2 idle GPUs", "1 GPU with 20.0 GiB free, shared" or "GPUs 3,1".
std::string wanted_text(const Want& want, const Offers& offers);

/// Who holds what, for each of a demand's GPUs. Those with the same reason come together.
std::vector<Obstacle> find_obstacles(const Demand& demand, const NodeWatch& node, const Outlook& outlook,
                                     LeaseClient& leases);
/// A line for each. Each starts with a newline.
std::string obstacles_text(const std::vector<Obstacle>& obstacles);

/// The same in a few words: "GPUs 0-5 leased by alice, bob; GPU 6 kept for place 1".
class BriefObstacles {
public:
    BriefObstacles(const NodeWatch& node, LeaseClient& leases) : node_(node), leases_(leases) {}

    /// Every call must be about the same view of the board.
    std::string text(const Want& want, const Outlook& outlook);

private:
    std::vector<std::string> names_behind(Bar bar, int gpu, const Outlook& outlook);

    const NodeWatch& node_;
    LeaseClient& leases_;
    std::map<std::size_t, Reading<std::string>> holders_users_;
};

} // namespace gpuward::pin
