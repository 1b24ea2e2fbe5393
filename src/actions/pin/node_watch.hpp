#pragma once

#include <functional>

#include "actions/pin/offers.hpp"

namespace gpuward::pin {

/// After the `last` snapshot, whatever was kept to make the next one cheap is let go.
using Collect = std::function<Result<Snapshot>(const sources::Request& request, bool last)>;

/// The latest reading of the node, and what its GPUs offer by that. A reading that fails leaves the one before.
class NodeWatch {
public:
    NodeWatch(const PinRequest& request, config::Settings settings, Collect collect);

    /// For a decision. From now on, `more` is read too.
    Result<> read_afresh(Needs more = Needs::nothing);
    /// For one who looks out, at a fraction of the cost. `read_use` leaves the GPUs' health as it was.
    Result<> read_health();
    Result<> read_use(bool is_urgent);
    /// Reads only one figure for each device, and compares it with the last call's or reading's.
    bool has_memory_been_freed();

    const Snapshot& snapshot() const { return snapshot_; }
    const std::vector<std::string>& gpu_ids() const { return gpu_ids_; }
    /// Without leases.
    const Offers& offers() const { return offers_; }
    const config::Settings& settings() const { return settings_; }

private:
    sources::Request thrifty(Needs needs) const;
    Result<> adopt(Result<Snapshot> snapshot);

    config::Settings settings_;
    Collect collect_;
    sources::Request reading_;
    bool is_survey_;
    Snapshot snapshot_;
    std::vector<std::string> gpu_ids_;
    Offers offers_;
    std::vector<std::uint64_t> used_bytes_;
};

} // namespace gpuward::pin
