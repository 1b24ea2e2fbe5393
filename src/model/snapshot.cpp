#include "model/snapshot.hpp"

#include <numeric>

#include "base/text.hpp"

namespace gpuward {

std::vector<int> all_indexes(const Snapshot& snapshot) {
    std::vector<int> all(snapshot.gpus.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
}

std::string explain_no_gpus(const Snapshot& snapshot) {
    if (!snapshot.errors.empty()) return "no GPU could be read: " + join(snapshot.errors, "; ");
    return "no GPU found: looked for AMD and Hygon GPUs in /sys, for NVIDIA's driver, and for the vendors' programs";
}

} // namespace gpuward
