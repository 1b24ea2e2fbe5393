#include "sim/node.hpp"

#include <algorithm>

namespace gpuward::sim {

std::vector<Place> places_of(const SimNode& node) {
    std::vector<Place> places;
    for (std::size_t position = 0; position < node.devices.size(); ++position) {
        const SimDevice& device = node.devices[position];
        if (device.condition.unbound) continue;
        for (int partition = 0; partition < device.partitions; ++partition) places.push_back({position, partition});
    }
    return places;
}

MetricsTable metrics_of(const SimNode& node, const SimDevice& device) {
    if (device.model->metrics != MetricsTable::v1_7 || node.driver == Driver::packaged) return device.model->metrics;
    return node.driver == Driver::newest ? MetricsTable::v1_9 : MetricsTable::v1_5;
}

bool reports_power(const SimDevice& device) {
    return !device.model->has_two_devices || device.probe_rank % 2 == 0;
}

int hops_between(const SimDevice& one, const SimDevice& other) {
    if (!one.model->has_two_devices) return 1;
    // Each die of four MI250X is linked to the other on its module, and to two more.
    constexpr int further[8][2] = {{2, 6}, {3, 5}, {0, 4}, {1, 7}, {2, 6}, {1, 7}, {0, 4}, {3, 5}};
    const bool is_direct =
        (one.probe_rank ^ 1) == other.probe_rank || std::ranges::count(further[one.probe_rank], other.probe_rank) > 0;
    return is_direct ? 1 : 2;
}

std::uint64_t hash_bits(std::uint64_t seed) {
    std::uint64_t bits = seed + 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

} // namespace gpuward::sim
