#include "sources/smi/programs.hpp"

namespace gpuward::fuzz {

void fuzz_vendor_output(std::string_view input) {
    for (const sources::smi::Program& program : sources::smi::programs()) {
        sources::smi::Report report;
        // Some forms add only to the GPUs that an earlier run listed.
        if (!program.parse(input, report) || !program.parse(input, report)) continue;
        settle(report, program.source);
        if (report.gpus.size() > gpu_limit) __builtin_trap();
        for (const auto& [pid, process] : report.processes) {
            for (const auto& [number, use] : process.uses) {
                if (!report.gpus.contains(number)) __builtin_trap();
            }
        }
    }
}

} // namespace gpuward::fuzz
