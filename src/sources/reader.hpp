#pragma once

#include <memory>

#include "os/task_pool.hpp"
#include "sources/origin.hpp"
#include "sources/round.hpp"

namespace gpuward::sources {

namespace nvml {
class Transcript;
}

/// Asks each source in turn and puts their answers together, within this process.
class Reader {
public:
    /// NVML's answers are also written to `record`, where there is one.
    Reader(Origin origin, os::StuckReaders stuck, std::shared_ptr<nvml::Transcript> record = nullptr);

    Snapshot read(const Request& request);

private:
    struct Sources;

    void add_past(Snapshot& snapshot, const Request& request, const os::Folder& root, Clock::time_point began);

    Origin origin_;
    os::TaskPool pool_;
    std::shared_ptr<Sources> sources_; // shared with tasks that may outlive us
};

} // namespace gpuward::sources
