#pragma once

#include <string>
#include <vector>

// Which GPUs Slurm believes this node has, by its gres.conf.
namespace gpuward {

struct GresGpu {
    std::vector<std::string> files; // one, or several with MultipleFiles
    std::string type;
    std::string resource; // "gpu", or "dcu" as Hygon's sites name theirs
};

struct Gres {
    std::string file;             // where it was read from
    std::vector<GresGpu> gpus;    // as Slurm reads them: those of lines without a NodeName first
    std::size_t without_file = 0; // GPUs that have a Count and no File
    std::string autodetect;       // "rsmi", "nvml"...; empty for none
};

} // namespace gpuward
