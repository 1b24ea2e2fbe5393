#include "sources/processes/living_state.hpp"

#include <cerrno>

#include "kernel/proc_stat.hpp"

namespace gpuward::sources {

std::optional<char> living_state(const os::Io<std::string>& stat_file, std::optional<std::uint64_t> start_ticks) {
    if (!stat_file && (stat_file.error() == ESRCH || stat_file.error() == ENOENT)) return std::nullopt;
    const auto stat = kernel::parse_proc_stat(stat_file.value_or(""));
    if (!stat) return unread_state;
    if (stat->has_ended() || (start_ticks && stat->start_ticks != *start_ticks)) return std::nullopt;
    return stat->state;
}

} // namespace gpuward::sources
