#include "actions/reap/outcome.hpp"

#include <algorithm>

namespace gpuward::reap {

std::string_view name_of(Fate fate) {
    constexpr std::string_view names[] = {"planned",  "exited", "terminated", "killed",
                                          "released", "stuck",  "refused",    "spared"};
    return names[static_cast<std::size_t>(fate)];
}

bool ReapOutcome::clean() const {
    const auto is_settled = [](const Reaped& reaped) {
        return has_left(reaped.fate) || (reaped.fate == Fate::spared && !reaped.doubtful);
    };
    return doubts.empty() && std::ranges::all_of(processes, is_settled) &&
           std::ranges::all_of(memory, [](const MemoryReturn& gpu) { return gpu.came_back.value_or(false); });
}

} // namespace gpuward::reap
