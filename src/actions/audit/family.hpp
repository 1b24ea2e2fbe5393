#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/result.hpp"
#include "sources/processes/proc_view.hpp"

namespace gpuward::audit {

/// Says which processes descend from the one being audited. PIDs are as /proc has them.
class Family {
public:
    /// Of the command that we are about to start. Its orphans must come to us, so that they stay our descendants.
    static Family of_next_child(const os::Folder& root);
    /// Of a process that is running already.
    static Result<Family> of_process(const os::Folder& root, int pid);

    void child_started(int pid);
    /// False where the /proc in sight is a stand-in or a copy, in which the command does not show.
    bool is_in_sight() const { return in_sight_; }
    /// Only for a family made by `of_process`.
    bool head_has_ended() const;

    /// Nothing where the process went before its parents could be followed.
    std::optional<bool> includes(int pid, std::uint64_t start_ticks);
    /// Meets the processes that are new since the last call. Orphans of a process that we did not start go to init,
    /// so they must be known before their parents end.
    void meet_new_processes();
    /// Keeps what is remembered in proportion to the processes that exist.
    void forget_the_departed();

private:
    struct Acquaintance {
        std::uint64_t start_ticks;
        bool is_member;
    };

    std::optional<bool> trace(int pid);

    sources::ProcView view_;
    bool in_sight_ = false;
    std::optional<int> head_;
    std::optional<std::uint64_t> head_start_ticks_;
    std::optional<int> adopter_; // we, whose children are all members but for `earlier_children_`
    std::set<int> earlier_children_;
    std::map<int, Acquaintance> known_;
    std::size_t forget_above_ = 4096;
};

} // namespace gpuward::audit
