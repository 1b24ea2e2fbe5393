#include "visibility/machine.hpp"

#include <algorithm>
#include <climits>

#include "base/text.hpp"

namespace gpuward::visibility {

Gpus Machine::all_of(Stack stack) const {
    Gpus gpus;
    for (std::size_t gpu = 0; gpu < devices.size(); ++gpu) {
        if (devices[gpu].stack == stack) gpus.push_back(static_cast<int>(gpu));
    }
    const auto place = [&](int gpu) { return std::pair((*this)[gpu].kfd_node.value_or(INT_MAX), gpu); };
    std::sort(gpus.begin(), gpus.end(), [&](int left, int right) { return place(left) < place(right); });
    return gpus;
}

Gpus Machine::reachable(Stack stack) const {
    Gpus gpus = all_of(stack);
    std::erase_if(gpus, [&](int gpu) { return (*this)[gpu].file.access != FileAccess::open; });
    return gpus;
}

bool Machine::controls_open(Stack stack) const {
    const auto& controls = stack == Stack::rocm ? rocm_controls : cuda_controls;
    return std::ranges::all_of(controls, [](const auto& file) { return file.access == FileAccess::open; });
}

std::optional<int> position_in(const Gpus& gpus, int gpu) {
    const auto found = std::find(gpus.begin(), gpus.end(), gpu);
    if (found == gpus.end()) return std::nullopt;
    return static_cast<int>(found - gpus.begin());
}

std::string positions_text(const Gpus& chosen, const Gpus& among) {
    std::vector<std::string> numbers;
    for (const int gpu : chosen) {
        if (const auto position = position_in(among, gpu)) numbers.push_back(std::to_string(*position));
    }
    return join(numbers, ",");
}

std::string gpus_text(const Gpus& gpus) {
    if (gpus.empty()) return "no GPU";
    std::vector<std::string> runs;
    for (std::size_t first = 0, last = 0; first < gpus.size(); first = ++last) {
        while (last + 1 < gpus.size() && gpus[last + 1] == gpus[last] + 1) ++last;
        if (last == first + 1) last = first;
        runs.push_back(std::to_string(gpus[first]) + (last > first ? "-" + std::to_string(gpus[last]) : ""));
    }
    return (gpus.size() == 1 ? "GPU " : "GPUs ") + join(runs, ",");
}

} // namespace gpuward::visibility
