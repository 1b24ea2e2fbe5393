#pragma once

#include "checks/inspection.hpp"

namespace gpuward::checks {

/// The `down` rule of the links check, for an NVIDIA GPU whose `links_up` is known.
void judge_nvlinks(Subject& subject, std::string action);

} // namespace gpuward::checks
