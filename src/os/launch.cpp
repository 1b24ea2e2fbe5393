#include "os/launch.hpp"

namespace gpuward::os {

std::string describe_end(const ChildOutcome& outcome) {
    return fmt::format("{} {}", outcome.end == ChildOutcome::End::exited ? "exit status" : "signal", outcome.code);
}

} // namespace gpuward::os
