#pragma once

#include <string>

#include "actions/reap/outcome.hpp"

// What `gpuward reap` prints, and the Slurm hooks log.
namespace gpuward::reap {

/// "killed python3 (PID 4242, job 41000)": one line for a log. Not yet made printable.
std::string describe(const Reaped& reaped);

std::string reap_text(const ReapOutcome& outcome);
std::string reap_json(const ReapOutcome& outcome);

} // namespace gpuward::reap
