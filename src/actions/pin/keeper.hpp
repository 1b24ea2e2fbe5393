#pragma once

#include <span>
#include <string>

#include "sources/leases/run_note.hpp"

namespace gpuward::pin {

/// Starts a process that marks these GPUs as kept until the calling process has ended, whatever that goes on to
/// execute or close, and then for as long as it has left work behind. The keeper is no child of the caller's, shares no
/// terminal or stream with it, and ignores signals.
Result<> start_keeper(const sources::LeaseBoard& board, std::span<const std::string> gpu_ids,
                      const sources::RunNote& note);

} // namespace gpuward::pin
