#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "os/fd.hpp"

// Leases and the queue are POSIX read locks on single bytes of one existing folder. Anyone who can read the folder can
// set one, only its owner can remove it, it ends with its process, and the kernel says whose it is. Nothing is written
// anywhere.
//
// A byte's offset is a kind (3 bits) and a value (60). Runs outlive an upgrade, so a kind never changes its layout.
// The kernel keeps a folder's locks in one list that every call walks, so each run sets as few as it can.
namespace gpuward::sources {

enum class MarkKind : std::uint8_t {
    sighted = 0, // since when a GPU has been out of reach for another reason than a lease
    claimed = 1, // a GPU is about to be leased, unless someone else is after it too
    held = 2,    // it is leased; set by the command's own process
    kept = 3,    // it is leased; set by the keeper, which the command cannot disturb
    queued = 5,  // a place in the queue
    noted = 6,   // one word of what a lease or a waiter says about itself
    pulse = 7,   // until when a waiter can be counted on
};

struct Mark {
    int pid = 0;                        // as the kernel names the owner; 0 where it does not, or cannot to us
    std::optional<std::uint64_t> value; // none on a lock that is not of our making
};

/// The values from `first` up to, and without, `end`.
struct MarkRange {
    std::uint64_t first = 0;
    std::uint64_t end = std::uint64_t{1} << 60;

    static MarkRange only(std::uint64_t value) { return {value, value + 1}; }
};

/// The same in every build, since marks carry it.
std::uint32_t mark_hash(std::string_view text);
/// Marks tell time in hundredths of a second since the boot.
std::uint64_t mark_time_now();
double seconds_since(std::uint64_t mark_time);

class LeaseBoard {
public:
    /// A search ends there, so that a user's flood of locks cannot stall others.
    static constexpr int most_marks_in_a_search = 4096;
    /// Returns true to end the search.
    using Visit = std::function<bool(const Mark&)>;

    // The kernel drops a process's locks when it closes any descriptor of the folder, and the library's host may be a
    // command that holds a lease. So a board's descriptor is never closed.

    /// All such boards of a process share one descriptor.
    static Result<LeaseBoard> open_to_look(const std::string& folder);
    /// On a descriptor that outlasts exec and is out of a program's usual way.
    static Result<LeaseBoard> open_for_command(const std::string& folder);
    /// For the library's host, which has no keeper. Each mark is doubled by a lock of the open file, which names no
    /// owner, but stays when the host happens to open and close the folder.
    static Result<LeaseBoard> open_for_host(const std::string& folder);

    Result<> put(MarkKind kind, std::uint64_t value) const;
    /// Those that this process has set.
    void remove(MarkKind kind, MarkRange range) const;

    // A process sees none of its own marks, but for those of a host.
    bool any() const;
    /// True if `visit` ended the search.
    bool search(MarkKind kind, MarkRange range, const Visit& visit) const;
    bool has(MarkKind kind, MarkRange range) const;

    int descriptor() const { return fd_; }
    bool is_of_host() const { return is_of_host_; }

private:
    explicit LeaseBoard(int fd, bool is_of_host = false) : fd_(fd), is_of_host_(is_of_host) {}

    int fd_;
    bool is_of_host_;
};

} // namespace gpuward::sources
