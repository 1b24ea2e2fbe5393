#include "model/selftest.hpp"

#include <algorithm>
#include <array>

namespace gpuward {

std::span<const TrialKind> trial_kinds() {
    static constexpr std::array rows{
        TrialKind{Trial::memory, "memory-test", "bandwidth", "memory", true},
        TrialKind{Trial::integer, "compute-test", "integer", "integer arithmetic", false},
        TrialKind{Trial::fp32, "compute-test", "fp32", "fp32 arithmetic", false},
        TrialKind{Trial::fp64, "compute-test", "fp64", "fp64 arithmetic", false},
        TrialKind{Trial::matrix, "compute-test", "matrix", "matrix-unit arithmetic", false},
        TrialKind{Trial::to_gpu, "host-copy", "to-gpu", "copying from the host", true},
        TrialKind{Trial::from_gpu, "host-copy", "from-gpu", "copying to the host", true},
        TrialKind{Trial::peer, "peer-copy", "bandwidth", "copying between GPUs", true},
        TrialKind{Trial::stress, "stress", "sustained", "sustained work", false},
    };
    return rows;
}

const TrialKind& kind_of(Trial trial) {
    return trial_kinds()[static_cast<std::size_t>(trial)];
}

const TrialKind* find_trial(std::string_view check, std::string_view rule) {
    const auto found = std::ranges::find_if(
        trial_kinds(), [&](const TrialKind& kind) { return kind.check == check && kind.rule == rule; });
    return found == trial_kinds().end() ? nullptr : &*found;
}

std::string format_speed(const TrialKind& kind, double speed) {
    const std::string number = speed >= 100 ? fmt::format("{:.0f}", speed) : fmt::format("{:.3g}", speed);
    return number + (kind.moves_bytes ? " GB/s" : " TOP/s");
}

std::vector<const TrialResult*> SelftestRun::twins_of(const TrialResult& result) const {
    std::vector<const TrialResult*> twins;
    for (const TrialResult& other : results) {
        if (&other != &result && other.trial == result.trial && other.setup == result.setup) twins.push_back(&other);
    }
    return twins;
}

} // namespace gpuward
