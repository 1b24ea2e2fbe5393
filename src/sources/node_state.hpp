#pragma once

#include <memory>

#include "sources/kernel_log/log_reader.hpp"
#include "sources/origin.hpp"
#include "sources/round.hpp"

namespace gpuward::sources {

/// Starts the reads that are about the node as a whole: its boot, RAM, kernel log, acknowledgements and gres.conf.
/// Each is a task of its own, since these files can hang too, as on a network file system.
void read_node_state(Round& round, const Origin& origin, const std::shared_ptr<KernelLogReader>& log_reader);

/// True only where the bus can be read, and has nothing at this address.
bool has_left_the_bus(const os::Folder& root, const std::string& slot);

} // namespace gpuward::sources
