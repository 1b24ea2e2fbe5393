#pragma once

#include <optional>
#include <string>
#include <string_view>

// What mpirun and srun say about a test that printed no result.
namespace gpuward::collectives {

/// Finds the line in which the launcher says that a rank died of a signal.
std::optional<std::string> rank_crash_in(std::string_view output);

/// The first sentence that may explain why nothing ran.
std::optional<std::string> refusal_in(std::string_view output);

/// Whether srun was still waiting for its nodes.
bool was_kept_waiting(std::string_view output);

} // namespace gpuward::collectives
