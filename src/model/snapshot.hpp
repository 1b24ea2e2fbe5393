#pragma once

#include <string>
#include <vector>

#include "base/units.hpp"
#include "model/gpu.hpp"
#include "model/needs.hpp"
#include "model/process.hpp"

namespace gpuward {

constexpr std::size_t gpu_limit = 1024;
constexpr std::size_t process_limit = 1'000'000;

/// A `gpuward run` that holds GPUs.
struct Lease {
    std::vector<int> gpus;
    std::optional<int> pid;
    Reading<std::string> name;
    Reading<std::string> user;
    Reading<double> age_s;
    bool shared = false;
};

/// A GPU on the PCI bus that no driver reports: unbound, failed to start, lost, hidden from the caller, or handed to a
/// virtual machine.
struct UnclaimedDevice {
    PciAddress pci;
    Vendor vendor = Vendor::amd;
    std::string driver; // "vfio-pci", or empty for none
};

struct Snapshot {
    std::string host;
    WallTime time;
    bool simulated = false;
    Needs needs = Needs::nothing;           // what was read
    std::vector<std::string> errors;        // what went wrong, for people
    std::vector<std::string> faults;        // those of the errors which prove that GPUs cannot be used
    std::vector<std::string> notes;         // what is worth knowing and is no fault, such as a fallback taken
    bool gpus_complete = true;              // false where a source failed, so that a GPU could be missing from the list
    Reading<bool> gpus_hidden;              // whether a job or container keeps NVIDIA GPUs from the caller
    bool processes_complete = true;         // false where some could be hidden from the caller
    bool host_pids_visible = true;          // false inside a PID namespace
    bool own_namespace_complete = false;    // the driver lists our PID namespace's processes, and no others
    std::vector<Gpu> gpus;                  // gpus[i].index == i
    std::vector<UnclaimedDevice> unclaimed; // with Needs::board
    std::vector<Process> processes;         // by PID, with those that only opened the driver
    std::vector<Lease> leases;              // the command line adds these
};

} // namespace gpuward
