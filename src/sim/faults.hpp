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
    std::size_t device; // in PCI order; on a smaller node the count wraps around the devices that can have the fault
    Requirement requirement;
    void (*apply)(SimNode&, Place);
};

std::span<const Fault> faults();

/// Ignores case. An unknown name is a usage error that lists the faults.
Result<const Fault*> find_fault(std::string_view name);

/// Where the fault would strike. A node that cannot have it is a usage error that says why.
Result<Place> place_of(const Fault& fault, const SimNode& node);

/// Applies each named fault once, where it would strike on the healthy node.
Result<> apply_faults(SimNode& node, std::span<const std::string> names);

} // namespace gpuward::sim
