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

/// What the user asked of `run`, `env` or `free`.
struct PinRequest {
    std::optional<std::string> selectors{}; // "none" hides every GPU
    std::optional<std::size_t> count{};
    std::optional<std::uint64_t> min_free_bytes{};
    bool share = false;
    bool wait = false;
    std::optional<Seconds> wait_limit{};
    PerRank per_rank = PerRank::no;
    visibility::PinStyle style = visibility::PinStyle::rocr;
    bool bind = false;
    bool isolate = false;
    bool only_prints = false;   // `env` and `free`, which neither lease nor queue
    bool for_container = false; // whose user, not ours, must be allowed to open the devices
};

/// A size with its unit. The error goes after the name of the option.
Result<std::uint64_t> parse_min_free(std::string_view text);

/// Whether it looks for GPUs or heeds the queue, either of which takes a view of the whole node.
bool surveys_node(const PinRequest& request);

/// Reads only what this request depends on.
sources::Request reading_for(const PinRequest& request, const config::Settings& settings);

/// What a run wants of this node's GPUs, as far as other runs need to know.
struct Want {
    Gpus candidates{};                  // all within the caller's own set
    std::optional<std::size_t> count{}; // so many idle ones of one model; without it, every candidate
    std::optional<std::uint64_t> min_free_bytes{};
    bool share = false;

    std::size_t needed() const { return count.value_or(candidates.size()); }
};

/// A request in terms of this node's GPUs.
struct Demand : Want {
    Gpus peers{}; // visible after the chosen ones, and not leased
    std::optional<LocalRank> rank{};
    std::map<int, std::string> ruled_out{}; // why GPUs of the caller's could never be part of an answer
};

/// Refuses what no amount of waiting could grant, and names what there is.
Result<Demand> make_demand(const PinRequest& request, const Snapshot& snapshot, const visibility::Machine& machine,
                           const Environment& environment, const config::Settings& settings);

/// The same demand on a node whose GPUs have come or gone. `ids_before` are those by which it was numbered. It fails
/// where the GPUs that are left cannot meet it.
Result<Demand> renumbered(Demand demand, const std::vector<std::string>& ids_before, const Snapshot& snapshot);

/// What can be free of its memory.
std::optional<std::uint64_t> capacity_of(const Gpu& gpu);

/// Equal for GPUs that can stand in for each other.
std::string model_of(const Gpu& gpu);

} // namespace gpuward::pin
