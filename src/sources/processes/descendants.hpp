#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/result.hpp"
#include "os/worker.hpp"
#include "sources/processes/proc_view.hpp"

namespace gpuward::sources {

/// Says which processes descend from one process, the head. PIDs are as /proc has them. Chains of parents break as
/// processes end, so this follows them when it is asked, and not from a snapshot. `timeout` is for each read.
class Descendants {
public:
    /// Of the command that we are about to start. Its orphans must come to us, so that they stay our descendants.
    static Descendants of_next_child(const os::Folder& root, Seconds timeout);
    /// Of a process that is running already.
    static Result<Descendants> of_process(const os::Folder& root, int pid, Seconds timeout);

    void child_started(int pid);
    /// False where /proc is a stand-in or a copy, in which the command does not show.
    bool shows_in_proc() const { return shows_in_proc_; }
    /// Only for one that was made by `of_process`.
    bool head_has_ended();

    /// Nothing where the process went before its parents could be followed.
    std::optional<bool> includes(int pid, std::uint64_t start_ticks);
    /// Traces the processes that are new since the last call. Orphans of a process that we did not start go to init,
    /// so they must be traced before their parents end.
    void trace_new_processes();
    /// Keeps what is remembered in proportion to the processes that exist.
    void forget_ended_processes();

private:
    struct TracedProcess {
        std::uint64_t start_ticks;
        bool is_descendant;
    };

    Descendants(const os::Folder& root, Seconds timeout) : root_(root), timeout_(timeout), view_(look_at_proc(root)) {}

    os::Io<std::string> read_stat(int pid);
    std::optional<bool> trace(int pid);

    os::Folder root_;
    Seconds timeout_;
    std::optional<os::Worker> reader_;   // started for the first read
    std::map<int, Deadline> hung_until_; // by PID
    ProcView view_;
    bool shows_in_proc_ = false;
    std::optional<int> head_;
    std::optional<std::uint64_t> head_start_ticks_;
    std::optional<int> subreaper_; // our own PID; all its children count, but for `earlier_children_`
    std::set<int> earlier_children_;
    std::map<int, TracedProcess> known_;
    std::size_t forget_above_ = 4096;
};

} // namespace gpuward::sources
