#pragma once

#include <optional>

#include "compat/gcm/sink.hpp"
#include "model/process.hpp"
#include "os/folder.hpp"
#include "sources/environment_reader.hpp"

namespace gpuward::gcm {

/// Makes GCM's job fields. What only describes a job (its name, size and partition) comes from an environment.
class JobDescriber {
public:
    /// Forks a worker, since reading an environment can hang. Make it before starting threads.
    explicit JobDescriber(const os::Folder& root);

    Record describe(std::int64_t job, const Process& process);

private:
    sources::EnvironmentReader environments_;
};

} // namespace gpuward::gcm
