#include "cluster/launch.hpp"

#include "base/rounding.hpp"

namespace gpuward::cluster {

std::string describe_end(const os::ChildOutcome& outcome) {
    return fmt::format("{} {}", outcome.end == os::ChildOutcome::End::exited ? "exit status" : "signal", outcome.code);
}

std::string srun_time_option(Seconds time_limit) {
    return fmt::format("--time={}", static_cast<long>(rounded_up(time_limit.count() / 60)) + 1);
}

} // namespace gpuward::cluster
