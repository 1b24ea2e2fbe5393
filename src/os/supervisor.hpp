#pragma once

#include <optional>
#include <string>

#include "os/fd.hpp"
#include "os/launch.hpp"

namespace gpuward::os {

/// A forked process that runs one program and adopts its orphans. So it can end the whole tree, ranks that left the
/// process group included, and it signals nothing but its own children. It does so even if we are killed.
/// Start one only while the program has a single thread.
class Supervisor {
public:
    static Result<Supervisor> start(const Launch& launch);

    /// Readable when `receive` has something to do.
    int descriptor() const { return channel_.get(); }
    /// The result, once the whole tree has ended. After that the object is spent.
    std::optional<LaunchResult> receive();
    /// Asks it to end the program early. A result still follows.
    void cancel() const;

private:
    Supervisor(int pid, Fd channel) : pid_(pid), channel_(std::move(channel)) {}

    int pid_;
    Fd channel_;
    std::string received_;
};

} // namespace gpuward::os
