#pragma once

#include <string>
#include <vector>

#include "actions/pin/plan.hpp"
#include "os/folder.hpp"

namespace gpuward::pin {

std::string sh_text(const visibility::Changes& variables);
std::string fish_text(const visibility::Changes& variables);

enum class ContainerEngine : std::uint8_t { docker, podman, rootless_podman };

/// The words for `docker run` or `podman run` that give a container these GPUs, in this order.
Result<std::vector<std::string>> container_flags(ContainerEngine engine, const Gpus& gpus, visibility::PinStyle style,
                                                 const visibility::Machine& machine, const os::Folder& root);

} // namespace gpuward::pin
