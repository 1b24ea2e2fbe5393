#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "visibility/machine.hpp"

namespace gpuward::visibility {

struct Layer {
    std::string_view name;     // access, rocr, hip, opencl or cuda
    std::string_view variable; // the one that it obeyed, if any
    std::optional<Gpus> gpus;  // none where the environment is unknown
    bool order_known = true;
};

struct Advice {
    std::string variable; // empty where none is at fault
    std::string message;
    std::string fix{}; // a shell command; empty where there is none
};

/// Which GPUs a process gets, and why.
struct Explanation {
    Machine machine;
    std::optional<Environment> variables; // only those about GPUs
    std::vector<Layer> layers;
    std::vector<Advice> problems; // something was dropped, ignored or will be refused
    std::vector<Advice> notes;    // it works, but may not be what was meant
    Gpus usable;                  // HIP's GPUs, then CUDA's
};

Explanation explain(Machine machine, const Environment& environment);
/// Explains only device access, for a process whose environment cannot be read.
Explanation explain_access(Machine machine);

} // namespace gpuward::visibility
