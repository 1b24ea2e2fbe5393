#pragma once

#include "model/snapshot.hpp"
#include "sources/processes/clients.hpp"

namespace gpuward::sources {

/// Fills in the snapshot's processes. It reads no file.
void assemble_processes(const ProcessEvidence& evidence, const ClientRoles& roles, const WatchedGpus& gpus,
                        const UserNames& users, Needs needs, Snapshot& snapshot);

} // namespace gpuward::sources
