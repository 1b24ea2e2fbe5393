#pragma once

#include <optional>
#include <string>

#include "base/units.hpp"
#include "os/fd.hpp"

namespace gpuward::os {

/// Lets a process sleep until another wants it to look at something, or until one that it follows has gone. It is an
/// abstract socket, so it leaves no file and reaches only its network namespace. Anyone can ring, and nothing is
/// said, so a ring is never more than a reason to look.
class Doorbell {
public:
    struct Heard {
        bool rang = false;
        bool followed_left = false;
    };

    /// Nothing where the name is taken, or sockets are forbidden.
    static std::optional<Doorbell> open(const std::string& name);

    static void ring(const std::string& name);
    /// In place of the one followed before. False where there is no such doorbell.
    bool follow(const std::string& name);
    /// A signal's handler ends the wait too.
    Heard wait_until(Deadline deadline);

private:
    Fd bell_;
    Fd presence_; // listens and never accepts, so that its followers' connections break when it closes
    Fd followed_;
};

} // namespace gpuward::os
