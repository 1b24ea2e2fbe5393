#pragma once

#include <span>
#include <string>

#include "compat/nvidia_smi/nvidia_fields.hpp"
#include "os/folder.hpp"

namespace gpuward::nvidia_smi {

/// What `nvidia-smi topo -m` prints, from Needs::topology and the GPUs' places in the PCI tree under `root`.
std::string link_matrix(std::span<const NvidiaRow> rows, const os::Folder& root);

} // namespace gpuward::nvidia_smi
