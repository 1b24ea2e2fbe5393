#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "base/result.hpp"
#include "base/units.hpp"

namespace gpuward::os {

/// Whether no other user could have put this file there, or changed it. The path is absolute.
bool is_safe_for_root(const std::string& path);

/// Looks on PATH, then in `also_in`. Skips relative folders and this program itself under another name.
/// An absolute `name` is the only candidate. For root it also skips a program that another user could have put there.
std::optional<std::string> find_program(std::string_view name, std::span<const std::string_view> also_in = {});

/// As exec takes them: with a null pointer at the end. They point into `words`.
std::vector<char*> pointers_to(std::span<const std::string> words);

struct ChildRequest {
    std::vector<std::string> command; // a path, then its arguments; no shell is involved
    Deadline deadline;
    std::optional<Environment> environment{}; // ours if absent
    bool merge_errors = false;                // standard error goes into `output`
    std::size_t output_limit = 64 * MiB;
    Seconds grace{0};                          // between SIGTERM and SIGKILL
    const std::atomic<bool>* cancel = nullptr; // ends it early once set
    int input = -1;                            // a descriptor for its standard input, in place of /dev/null
};

struct ChildOutcome {
    enum class End : std::uint8_t { exited, signalled, timed_out, cancelled, too_much_output };

    End end = End::exited;
    int code = 0; // the exit status or the signal
    std::string output;
    std::string errors;
    int stuck_pid = 0; // our child, where it survived SIGKILL and was not waited for

    bool succeeded() const { return end == End::exited && code == 0; }
};

/// "exit status 3" or "signal 9".
std::string describe_end(const ChildOutcome& outcome);

/// Runs it in a session of its own with no input, and ends that session's process group when it is over.
/// Uses posix_spawn, so it is safe among threads.
Result<ChildOutcome> run_child(const ChildRequest& request);

} // namespace gpuward::os
