#pragma once

#include <span>
#include <string_view>

#include "sources/origin.hpp"
#include "sources/smi/report.hpp"

namespace gpuward::sources::smi {

/// One run of a program.
struct Query {
    enum class Role : std::uint8_t {
        essential,  // its failure is an error
        optional,   // some versions lack its options, and then its readings are unsupported
        second_try, // the next way to list the GPUs, tried only while none is known
        partitions, // as second_try, and also where the addresses look like partitions'
    };

    std::string_view arguments; // separated by spaces
    Needs gives;                // `nothing` for one that always runs
    Role role;
};

struct VendorProgram {
    std::string_view name;
    SourceChoice choice;
    GpuSource source;
    std::span<const std::string_view> folders; // where it is installed, besides PATH
    std::span<const Query> queries;
    Result<> (*parse)(std::string_view output, VendorReport& report);
};

/// In the order that they are tried.
std::span<const VendorProgram> programs();

} // namespace gpuward::sources::smi
