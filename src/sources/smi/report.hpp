#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "model/process.hpp"
#include "model/snapshot.hpp"

// Each parser goes by the shape of the text and not by the command that printed it, since versions differ in both.
namespace gpuward::sources::smi {

struct ListedProcess {
    Reading<std::string> name;
    Reading<std::uint64_t> total_bytes; // where the program sums over GPUs
    std::optional<int> gpu_count;
    std::map<int, GpuUse> uses; // by the program's GPU number
};

/// A GPU that the program could not read, named by its number, its address or both.
struct UnreadGpu {
    std::optional<int> number;
    std::optional<PciAddress> pci;
    Missing reason = Missing::gone; // or resetting, or denied
    std::string words;              // the program's own, quoted
};

/// What one program has said, over one or more runs. The first value given for a reading stands.
struct VendorReport {
    std::map<int, Gpu> gpus; // by the program's number
    std::map<int, ListedProcess> processes;
    std::vector<UnreadGpu> unread_gpus;
    bool lists_processes = false; // in the latest run
    std::string process_gap;      // what that list lacks, or holds that could not be read; empty if it is whole
    bool is_hygon = false;
    bool gpus_complete = true;
    bool memory_split_known = true;
    std::string driver_version;
    std::string fault; // its words, where they prove that no GPU can be used
    std::vector<std::string> errors;
    std::vector<std::string> notes;
};

// Each adds to `report`. Text in no known shape is an error that quotes it.
Result<> parse_amd_smi(std::string_view output, VendorReport& report);
/// Also hy-smi, which descends from it.
Result<> parse_rocm_smi(std::string_view output, VendorReport& report);
Result<> parse_nvidia_smi(std::string_view output, VendorReport& report);

/// Once all is parsed: marks the GPUs that could not be read, groups partitions, places processes, and withdraws
/// figures that cannot be true.
void complete_report(VendorReport& report, GpuSource source);

} // namespace gpuward::sources::smi
