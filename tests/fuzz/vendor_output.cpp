#include "sources/smi/programs.hpp"

namespace gpuward::fuzz {

void fuzz_vendor_output(std::string_view input) {
    for (const sources::smi::VendorProgram& program : sources::smi::programs()) {
        sources::smi::VendorReport report;
        // Some forms add only to the GPUs that an earlier run listed.
        if (!program.parse(input, report) || !program.parse(input, report)) continue;
        complete_report(report, program.source);
        if (report.gpus.size() > gpu_limit) __builtin_trap();
        for (const auto& [pid, process] : report.processes) {
            for (const auto& [number, use] : process.uses) {
                if (!report.gpus.contains(number)) __builtin_trap();
            }
        }
    }
}

} // namespace gpuward::fuzz
