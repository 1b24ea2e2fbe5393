#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sources/nvml/backend.hpp"
#include "sources/nvml/nvlink.hpp"
#include "sources/processes/process_reader.hpp"
#include "sources/round.hpp"

namespace gpuward::sources::nvml {

/// What the tasks of one round share.
struct Session {
    std::shared_ptr<Backend> backend;
    std::shared_ptr<ProcessReader> processes; // may be null
    Reading<std::string> driver_version;
    std::map<PciAddress, Wiring> wiring; // only under Round::update
};

/// Turns the one announced GPU, of which the vendor's index is known, into the device's GPUs with their readings.
/// Their identity is published first.
void read_gpu(Round& round, Session& session, Needs needs, std::vector<Gpu>& gpus, const Round::Publish& publish);

/// What the kernel's PCI core knows.
void read_pci_facts(const os::Folder& root, Needs needs, Gpu& whole);

} // namespace gpuward::sources::nvml
