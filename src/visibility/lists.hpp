#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.hpp"
#include "visibility/machine.hpp"

// Each runtime parses its list in its own way. These follow them, oddities included.
namespace gpuward::visibility {

enum class EntryFault : std::uint8_t {
    empty,
    malformed,
    out_of_range,
    repeated,
    unknown_uuid,
    ambiguous_uuid,
    other_kind,       // CUDA: an index among UUIDs, or the reverse
    surplus,          // ROCr reads no more entries than it has GPUs
    first_of_several, // accepted, but the UUID fits other GPUs too
    odd_number,       // accepted, but as octal or after wrapping around
};

struct FaultyEntry {
    std::string text;
    EntryFault fault;
};

struct Filtered {
    Gpus kept;
    std::vector<FaultyEntry> faults; // the first few
    std::string unread;              // what follows the entry that ended the list
    bool stopped = false;            // the last of `faults` ended the list
    bool fatal = false;              // the entries before it are lost too
    bool by_index = false;           // some entry is a number
};

/// ROCR_VISIBLE_DEVICES over the GPUs that can be opened.
Filtered filter_as_rocr(std::string_view value, const Machine& machine, const Gpus& offered);

/// A variable as HIP and OpenCL take it: empty becomes a space, and double quotes go. None where it acts as unset.
std::optional<std::string_view> prepared_for_hip(const Environment& environment, std::string_view name);
/// A prepared value over the GPUs that ROCr left.
Filtered filter_as_hip(std::string_view value, const Machine& machine, const Gpus& offered);

/// CUDA_VISIBLE_DEVICES over the NVIDIA GPUs that can be opened, in PCI order.
Filtered filter_as_cuda(std::string_view value, const Machine& machine, const Gpus& offered);
/// What CUDA's indexes count: whole GPUs, each MIG-enabled one standing as its first instance.
Gpus cuda_numbered(const Machine& machine, const Gpus& offered);

} // namespace gpuward::visibility
