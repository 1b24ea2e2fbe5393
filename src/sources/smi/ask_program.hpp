#pragma once

#include <optional>
#include <string>

#include "sources/round.hpp"
#include "sources/smi/programs.hpp"
#include "sources/smi/runner.hpp"

namespace gpuward::sources::smi {

struct InstalledProgram {
    const VendorProgram* program;
    std::string path;
};

struct ProgramAnswers {
    VendorReport report;
    bool timed_out = false;
    std::optional<Missing> processes_unknown; // why, where they were asked for and the report may lack some
};

/// Asks one program, query by query, for what a round needs. The report has a GPU, an error or a fault.
ProgramAnswers ask_program(const InstalledProgram& installed, Runner& runner, const Request& request,
                           Deadline deadline);

} // namespace gpuward::sources::smi
