#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "os/eager_lock.hpp"
#include "sources/processes/evidence.hpp"
#include "sources/round.hpp"

namespace gpuward::sources {

struct CountedQueues {
    KfdRecord record;
    Clock::time_point counted_at;
};

/// What one round leaves for the next, which may use it for Request::remember_for.
struct Recollection {
    std::map<int, Identity> identities;
    std::map<int, CountedQueues> queues;
    std::map<int, Descriptors> descriptors;
    std::set<int> holds_nothing;
    std::optional<Clock::time_point> walked_at; // when every process's descriptors were last looked through
    bool walk_was_denied = false;
    std::set<int> sought; // the KFD records whose holders that walk could find
};

/// One round's reading of processes. Each process has tasks of its own, so one that hangs costs only what it was
/// reading. survey.cpp reads the drivers' lists, survey_identities.cpp who each process is, and
/// survey_descriptors.cpp what each holds open.
class Survey : public std::enable_shared_from_this<Survey> {
public:
    Survey(const Request& request, std::shared_ptr<UserNames> users, std::shared_ptr<const Recollection> earlier);

    void read_kernel(Round& round, const std::vector<GpuIdentity>& gpus);
    void add_reported(Round& round, std::vector<ReportedUse> uses, ReportedPids pids);
    /// Called once, when the round is over.
    Recollection finish(Snapshot& snapshot);

private:
    /// Kinds of task, counted so that those that never ended can be named.
    enum class Step : std::uint8_t { record, occupancy, identity, details, descriptors, clients, label, count };

    struct RecordOutline {
        std::size_t permitted_gpus;
        bool holds_something;
    };

    bool wants(Needs some) const { return wants_any(needs_, some); }
    bool wants_identity() const { return wants(Needs::process_identity | Needs::process_commands); }
    bool is_recent(Clock::time_point time) const { return began_ - time < remember_for_; }
    std::atomic<int>& unfinished(Step step) { return unfinished_[static_cast<std::size_t>(step)]; }

    template <class Task>
    void start(Round& round, Step step, std::string key, Task task) {
        ++unfinished(step);
        round.run(std::move(key), [self = shared_from_this(), step, task = std::move(task)](Round& running) {
            task(running);
            --self->unfinished(step);
        });
    }

    /// Runs `change` with the evidence to itself, unless the round is over.
    template <class Change>
    void publish(const Change& change) {
        const auto lock = os::lock_eagerly(mutex_);
        if (!over_) change();
    }

    void look_around(const Round& round);
    void list_records(Round& round);
    void read_record(Round& round, int pid);
    Reading<KfdRecord> read_or_recall_record(int pid);
    void start_occupancy(Round& round);
    void report_unfinished(Snapshot& snapshot);
    Recollection recollect();

    void identify(Round& round, int pid);
    void read_who(Round& round, int pid);
    void start_labels(Round& round, const Identity& identity);
    void notice_ended(Round& round, int pid);

    void plan_walk(Round& round);
    void walk_all(Round& round, const std::vector<int>& except);
    void recall_descriptors(Round& round);
    void walk(Round& round, int pid, std::optional<RecordOutline> record);
    void list_descriptors_of(Round& round, int pid, std::optional<RecordOutline> record);
    bool can_put_off(const Descriptors& held, std::optional<RecordOutline> record) const;
    void start_clients(Round& round, int pid, Descriptors held);
    void keep_descriptors(Round& round, int pid, Descriptors held);
    void stop_putting_off(Round& round);

    const Needs needs_;
    const Seconds remember_for_;
    const Clock::time_point began_ = Clock::now();
    const std::shared_ptr<UserNames> users_;
    const std::shared_ptr<const Recollection> earlier_;

    // Written before the tasks that read them start.
    WatchedGpus gpus_;
    std::once_flag looked_around_;
    ProcView view_;
    Reading<double> uptime_s_;
    os::Folder kfd_proc_;
    bool walks_with_records_ = false;

    std::array<std::atomic<int>, static_cast<std::size_t>(Step::count)> unfinished_{};
    std::atomic<int> records_to_read_ = 0;
    std::atomic<bool> walk_planned_ = false;
    std::atomic<bool> walked_all_ = false;
    std::atomic<bool> walk_was_denied_ = false;
    std::atomic<bool> pods_asked_ = false;

    std::mutex mutex_;
    bool over_ = false;
    Evidence evidence_;
    std::map<int, CountedQueues> queues_;
    std::set<int> pids_asked_;
    std::set<std::uint32_t> uids_asked_;
    bool putting_off_ = true;
};

} // namespace gpuward::sources
