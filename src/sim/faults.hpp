#pragma once

#include <span>
#include <string_view>

#include "base/result.hpp"
#include "sim/node.hpp"

namespace gpuward::sim {

/// What a device must have for a fault to be possible.
struct Requirement {
    std::string_view wording; // "ECC memory"
    bool (*met_by)(const SimNode&, const SimDevice&);
};

struct Fault {
    std::string_view name;
    std::string_view summary;
    std::size_t device; // counted in PCI order among the devices that can have the fault, wrapping around
    Requirement requirement;
    void (*apply)(SimNode&, Place); // null for a flaw that the self-test's simulated GPUs know by its name
};

std::span<const Fault> faults();

/// Ignores case. An unknown name is a usage error that lists the faults.
Result<const Fault*> find_fault(std::string_view name);

/// Returns the GPU that the fault would affect. A node that cannot have it is a usage error that says why.
Result<Place> place_of(const Fault& fault, const SimNode& node);

/// Applies each named fault once, to the GPU that `place_of` chooses on the healthy node.
Result<> apply_faults(SimNode& node, std::span<const std::string> names);

} // namespace gpuward::sim
