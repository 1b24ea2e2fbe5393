#pragma once

#include <map>
#include <optional>
#include <string>

#include "actions/pin/local_rank.hpp"
#include "base/environment.hpp"
#include "config/settings.hpp"
#include "model/snapshot.hpp"
#include "sources/request.hpp"
#include "visibility/pin.hpp"

namespace gpuward::pin {

using visibility::Gpus;

enum class PerRank : std::uint8_t { no, alone, first };

/// What the user asked of `run` or `env`.
struct PinRequest {
    std::optional<std::string> selectors; // "none" hides every GPU
    std::optional<std::size_t> count;
    std::optional<std::uint64_t> min_free_bytes;
    bool share = false;
    bool wait = false;
    std::optional<Seconds> wait_limit;
    PerRank per_rank = PerRank::no;
    visibility::PinStyle style = visibility::PinStyle::rocr;
    bool bind = false;
    bool isolate = false;
    bool only_prints = false;   // `env`, which can neither lease nor wait
    bool for_container = false; // whose user, not ours, must be allowed to open the devices
};

/// Reads only what this request depends on.
sources::Request reading_for(const PinRequest& request, const config::Settings& settings);

/// A request in terms of this node's GPUs.
struct Demand {
    Gpus candidates;                  // all within the caller's own set
    std::optional<std::size_t> count; // so many idle ones of one model; without it, every candidate
    std::optional<std::uint64_t> min_free_bytes;
    bool share = false;
    Gpus peers; // visible after the chosen ones, and not leased
    std::optional<LocalRank> rank;
    std::map<int, std::string> broken; // GPUs that are no candidates because they need repair, and their faults
};

/// Refuses what no amount of waiting could grant, and names what there is.
Result<Demand> make_demand(const PinRequest& request, const Snapshot& snapshot, const visibility::Machine& machine,
                           const Environment& environment, const config::Settings& settings);

/// Equal for GPUs that can stand in for each other.
std::string model_of(const Gpu& gpu);

} // namespace gpuward::pin
