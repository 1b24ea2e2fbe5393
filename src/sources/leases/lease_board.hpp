#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "os/fd.hpp"

// Leases are POSIX read locks on single bytes of one existing folder. Anyone who can read the folder can set one, only
// its owner can remove it, it ends with its process, and the kernel says whose it is. Nothing is written anywhere.
//
// A byte's offset is kind (3 bits), a hash of the GPU's id (32) and a detail (28). The kinds 1 to 4 are version 1 of
// this layout; another layout must use others.
namespace gpuward::sources {

enum class MarkKind : std::uint8_t {
    claimed = 1, // about to be leased, unless someone else is too
    held,        // leased; set by the command's own process
    kept,        // leased; set by the keeper, which the command cannot disturb
    wanted,      // a place in the queue, whose detail is the ticket
};

struct Mark {
    int pid = 0;                         // as the kernel names the owner; 0 where that is outside our PID namespace
    std::optional<std::uint32_t> detail; // none on a lock that is not of our making
};

class LeaseBoard {
public:
    static constexpr std::uint32_t details = 1U << 28;
    /// Returns true to end the search.
    using Visit = std::function<bool(const Mark&)>;

    // The kernel drops a process's locks when it closes any descriptor of the folder, and the library's host may be a
    // command that holds a lease. So a board's descriptor is never closed.

    /// All such boards of a process share one descriptor.
    static Result<LeaseBoard> open_to_look(const std::string& folder);
    /// On a descriptor that outlasts exec and is out of a program's usual way.
    static Result<LeaseBoard> open_for_command(const std::string& folder);

    Result<> put(MarkKind kind, std::string_view gpu_id, std::uint32_t detail) const;
    /// All of this process's marks of that kind.
    void remove(MarkKind kind) const;

    // A process never sees its own marks.
    bool any() const;
    /// Visits the marks whose detail lies in [first, end). True if `visit` ended the search.
    bool search(MarkKind kind, std::string_view gpu_id, const Visit& visit, std::uint32_t first = 0,
                std::uint32_t end = details) const;

    int descriptor() const { return fd_; }

private:
    explicit LeaseBoard(int fd) : fd_(fd) {}

    int fd_;
};

} // namespace gpuward::sources
