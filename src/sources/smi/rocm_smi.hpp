#pragma once

#include <span>

#include "sources/smi/values.hpp"

// The forms that rocm-smi and hy-smi print. Each reader says whether it found its form among the lines.
namespace gpuward::sources::smi {

using OutputLines = std::span<const std::string_view>;

/// The table printed when there is no argument.
Result<bool> read_concise_table(OutputLines lines, VendorReport& report);
/// --showpids, as a table or as blocks, and --showpidgpus.
bool read_process_listings(OutputLines lines, VendorReport& report);
/// "name, GPU count, bytes, ...", as JSON gives a process.
void add_summed_process(VendorReport& report, std::string_view pid, std::string_view summary);

} // namespace gpuward::sources::smi
