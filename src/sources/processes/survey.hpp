#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <unordered_set>

#include "os/task_pool.hpp"
#include "sources/processes/process_cache.hpp"
#include "sources/round.hpp"

namespace gpuward::sources {

/// Kinds of task, which are counted so that those that never ended can be reported.
enum class SurveyStep : std::uint8_t { record, occupancy, identity, details, descriptors, clients, label, count };

/// What the tasks share that read one round's processes. Each process has tasks of its own, so one that hangs costs
/// only what it was reading. The phases are:
///
/// 1. Gather. Tasks add to the evidence what the drivers list (record_tasks.cpp), what each process holds open
///    (descriptor_tasks.cpp), and who each process is that either of those finds (identity_tasks.cpp).
/// 2. Follow up (follow_up.cpp). The evidence decides which costly reads are needed after all.
/// 3. Conclude (process_reader.cpp). The evidence no longer changes, and gives the snapshot's processes and the
///    next round's cache.
class Survey : public std::enable_shared_from_this<Survey> {
public:
    Survey(const Request& request, std::shared_ptr<UserNames> names, std::shared_ptr<const ProcessCache> earlier);

    bool wants(Needs some) const { return wants_any(needs, some); }
    bool wants_identity() const { return wants(Needs::process_identity | process_detail_needs); }
    /// Whether something that was cached at that time may still be used.
    bool is_recent(Clock::time_point time) const { return began - time < cache_lifetime; }

    /// Fills in `proc` and `uptime_s`, once.
    void open_proc(const os::Folder& root);

    /// The survey lives for as long as the task does, so the task may refer to it.
    template <class Task>
    void start(Round& round, SurveyStep step, std::string key, Task task) {
        ++unfinished_[static_cast<std::size_t>(step)];
        auto counted_task = [self = shared_from_this(), step, task = std::move(task)](Round& running) {
            task(running);
            --self->unfinished_[static_cast<std::size_t>(step)];
        };
        // A user's name may come from a directory server.
        const auto kind = step == SurveyStep::label ? os::TaskKind::waiting : os::TaskKind::working;
        round.run(std::move(key), std::move(counted_task), {}, kind);
    }
    int unfinished(SurveyStep step) const { return unfinished_[static_cast<std::size_t>(step)]; }
    /// True only the first time that it is called with this name, for work that several tasks may find a need for.
    bool claim(const std::string& work);

    /// Calls `use` under a lock, unless the evidence has been taken.
    template <class Use>
    void with_evidence(const Use& use) {
        const auto lock = os::lock_eagerly(mutex_);
        if (!is_over_) use(evidence_);
    }
    /// What tasks find from now on is dropped.
    ProcessEvidence take_evidence();

    const Needs needs;
    const Seconds cache_lifetime;
    const Clock::time_point began = Clock::now();
    const std::shared_ptr<UserNames> users;
    const std::shared_ptr<const ProcessCache> cache;

    // Each is written once, before the tasks that read it start.
    WatchedGpus gpus;
    ProcView proc;
    Reading<double> uptime_s;
    os::Folder kfd_proc;

private:
    std::once_flag proc_opened_;
    std::array<std::atomic<int>, static_cast<std::size_t>(SurveyStep::count)> unfinished_{};

    std::mutex mutex_;
    bool is_over_ = false;
    ProcessEvidence evidence_;
    std::unordered_set<std::string> claimed_;
};

// Each of these only starts tasks.

/// Reads KFD's record of each compute process, and looks through descriptors where the request needs that.
void start_records(Survey& survey, Round& round);
/// Finds what each process holds open of the GPUs, once in a round. `recorded` are the sorted PIDs in /proc that have
/// a KFD record.
void start_descriptors(Survey& survey, Round& round, std::vector<int> recorded);
/// Reads the fdinfo of a process's DRM nodes.
void start_clients(Survey& survey, Round& round, int pid, Descriptors held);
/// Reads who a process is, once in a round, where the request needs that.
void start_identity(Survey& survey, Round& round, int pid);
/// The second phase.
void start_follow_ups(Survey& survey, Round& round);

} // namespace gpuward::sources
