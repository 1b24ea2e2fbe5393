#include "history/job.hpp"

#include <algorithm>
#include <map>

#include "base/lists.hpp"
#include "history/conclusions.hpp"
#include "history/job_stretches.hpp"
#include "history/reading.hpp"
#include "store/events.hpp"
#include "store/readings.hpp"
#include "store/stretches.hpp"
#include "timeline/meters.hpp"

namespace gpuward::history {
namespace {

constexpr std::size_t chart_steps = 48;
constexpr Seconds longest_frame{60};
constexpr std::chrono::days longest_outage{1};

/// Goes through the frames of a job's time, and fills its charts and the evidence for conclusions.
class JobReader {
public:
    JobReader(const OpenHistory& history, std::vector<Stretch> stretches, JobReport& report)
        : database_(history.database),
          now_(history.now),
          own_(std::move(stretches)),
          report_(report),
          whole_(report.whole) {}

    void read() {
        recordings_ = store::recordings_between(database_, own_.front().start, now_);
        close_uses_ended_by_epilog(own_);
        for (Stretch& stretch : own_) bring_up_to_date(stretch, recordings_, now_);
        whole_ = as_one(own_);
        list_gpus();
        report_.events = store::events_befalling(database_, own_);
        whole_.faults = sorted_set(mapped(report_.events, &PastEvent::rule));
        report_.gaps = gaps_in(recordings_, mapped(report_.gpus, &JobGpu::id), whole_.start, whole_.end, now_);
        list_neighbours();
        store::visit_frames(database_, whole_.start, whole_.end, [&](const Frame& frame) { add_frame(frame); });

        report_.outage = outage_that_cut_it_short();
        TimeShare idle;
        for (std::size_t at = 0; at < watches_.size(); ++at) {
            GpuWatch& watch = watches_[at];
            JobGpu& gpu = report_.gpus[at];
            if (watch.moments == 0) suppose_fullest_moment(watch, gpu);
            gpu.mean_busy_percent = watch.mean_of(watch.busy);
            gpu.idle_percent = watch.mean_of(watch.idle);
            gpu.throttled_percent = watch.throttled.mean();
            gpu.presence = end_of_presence(watch);
            gpu.work = watch.work;
            if (gpu.work.after && !gpu.work.by) gpu.work.by = gpu.presence.by;
            gpu.busy_percent = mapped(loads_[at], [](const TimeShare& load) {
                return load.mean() ? std::optional(*load.mean()) : std::nullopt;
            });
            idle = {idle.sum + watch.idle.sum, idle.known + watch.idle.known};
            gpu.has_readings = watch.moments > 0;
            report_.has_readings |= watch.moments > 0;
        }
        if (whole_.shared != true) whole_.idle_percent = idle.mean().or_else(whole_.idle_percent);
        report_.runs = std::ranges::count_if(own_, is_kept_by_hooks);
        const auto last_run = std::find_if(own_.rbegin(), own_.rend(), is_kept_by_hooks);
        report_.last_run_start = report_.runs > 1 ? last_run->start : whole_.start;
        report_.knows_start = !has_unknown_start(own_.front());
        JobEvidence evidence{std::move(watches_), report_.events, whole_.start, whole_.gone_by, whole_.is_open};
        evidence.is_batch_work = whole_.holder().kind == WorkloadKind::slurm_job;
        evidence.holder = whole_.holder();
        for (const Stretch& stretch : own_) std::ranges::copy(stretch.pids, std::back_inserter(evidence.pids));
        evidence.rebooted = report_.outage.by;
        report_.conclusions = conclude(evidence);
    }

private:
    /// The last time that the node started again after a run that was not seen to end.
    Ending outage_that_cut_it_short() const {
        Ending outage;
        const WallTime until = shifted(whole_.end, longest_outage);
        for (const PastEvent& event : store::events_between(database_, whole_.start, until)) {
            if (event.kind != EventKind::reboot) continue;
            const Stretch* last = nullptr;
            for (const Stretch& one : own_) {
                if (one.start <= event.time && (last == nullptr || one.end >= last->end)) last = &one;
            }
            if (last == nullptr || last->is_open || last->finished || last->end == outage.after) continue;
            // A monitor that ran in between would have seen the job, had it still been there.
            const bool ran_between = std::ranges::any_of(recordings_, [&](const Recording& one) {
                return one.start > last->end && one.start < shifted(event.time, Seconds(-1));
            });
            if (!ran_between && last->end <= event.time && event.time - last->end <= longest_outage)
                outage = {last->end, event.time};
        }
        return outage;
    }

    /// A record that ends because the monitor did says nothing of when the job left.
    Ending end_of_presence(const GpuWatch& watch) const {
        Ending ending;
        const Seconds interval = watch.last_present ? watch.last_present->length : longest_frame;
        for (const Stretch& use : own_) {
            for (const GpuHold& hold : use.holds) {
                if (use.is_allocation || hold.id != watch.gpu.id || hold.end < ending.after) continue;
                ending = {hold.end};
                if (hold.end < use.end) {
                    ending.by = shifted(hold.end, interval);
                } else if (use.finished) {
                    ending.by = use.gone_by;
                } else if (report_.outage.by >= hold.end) {
                    ending.by = report_.outage.by;
                }
            }
        }
        return ending;
    }

    void list_gpus() {
        const std::vector<RecordedGpu> numbered = store::saved_gpu_numbers(database_);
        std::vector<std::string> ids = whole_.ids();
        std::ranges::copy(whole_.allocated_ids, std::back_inserter(ids));
        for (const std::string& id : sorted_set(std::move(ids))) {
            JobGpu& gpu = report_.gpus.emplace_back(JobGpu{{id}});
            for (const Recording& recording : recordings_) {
                const auto recorded = std::ranges::find(recording.gpus, id, &RecordedGpu::id);
                if (recorded == recording.gpus.end() || (gpu.index && recording.start > whole_.end)) continue;
                gpu.index = recorded->index;
                if (recorded->memory_total_bytes) gpu.memory_total_bytes = recorded->memory_total_bytes;
            }
            const auto known = std::ranges::find(numbered, id, &RecordedGpu::id);
            if (!gpu.index && known != numbered.end()) gpu.index = known->index;
            for (const GpuHold& hold : whole_.holds) {
                if (hold.id != id) continue;
                gpu.was_used = true;
                if (hold.rank) gpu.rank = hold.rank;
                gpu.peak_memory_bytes = timeline::peak_of(gpu.peak_memory_bytes, hold.peak_memory_bytes);
            }
            gpu.memory_bytes.resize(chart_steps);
            gpu.memory_used_bytes.resize(chart_steps);
        }
        std::ranges::stable_sort(report_.gpus, {}, &JobGpu::index);
        for (const JobGpu& gpu : report_.gpus)
            watches_.push_back({gpu, std::ranges::count(whole_.allocated_ids, gpu.id) > 0, gpu.was_used});
        loads_.assign(watches_.size(), std::vector<TimeShare>(chart_steps));
    }

    /// Whether the job used this GPU, or had it allocated, for all of this time.
    bool had(const std::string& id, WallTime start, WallTime end, bool as_allocation) const {
        return std::ranges::any_of(own_, [&](const Stretch& stretch) {
            return stretch.is_allocation == as_allocation &&
                   std::ranges::any_of(stretch.holds, [&](const GpuHold& hold) {
                       return hold.start <= start && end <= hold.end && hold.id == id;
                   });
        });
    }

    bool was_beside(const GpuHold& other) const {
        return std::ranges::any_of(own_, [&](const Stretch& stretch) {
            return std::ranges::any_of(stretch.holds, [&](const GpuHold& hold) {
                return hold.start <= other.end && other.start <= hold.end && hold.id == other.id;
            });
        });
    }

    void list_neighbours() {
        store::visit_stretches(database_, whole_.start, whole_.end, [&](Stretch& other) {
            if (other.is_allocation || other.holder().is(whole_.holder())) return;
            bring_up_to_date(other, recordings_, now_);
            std::vector<Tenancy> beside = tenancies_of(other, [&](const GpuHold& hold) { return was_beside(hold); });
            if (!beside.empty()) names_[other.id] = other.holder().describe();
            std::ranges::move(beside, std::back_inserter(report_.neighbours));
        });
        std::ranges::stable_sort(report_.neighbours, {}, &Tenancy::start);
    }

    void add_frame(const Frame& frame) {
        const auto recording = std::ranges::find(recordings_, frame.recording, &Recording::id);
        if (recording == recordings_.end() || recording->gpus.size() != frame.gpus.size()) return;
        for (std::size_t at = 0; at < watches_.size(); ++at) {
            const std::string& id = watches_[at].gpu.id;
            const auto recorded = std::ranges::find(recording->gpus, id, &RecordedGpu::id);
            if (recorded == recording->gpus.end()) continue;
            const std::size_t position = recorded - recording->gpus.begin();
            Moment moment{frame.last, frame.length, frame.gpus[position], recorded->memory_total_bytes};
            for (const FrameShare& share : frame.shares) {
                if (share.gpu != position) continue;
                if (std::ranges::count(own_, share.stretch, &Stretch::id) > 0) {
                    moment.is_present = true;
                    moment.own_bytes = share.memory_bytes;
                } else {
                    const auto name = names_.find(share.stretch);
                    moment.others.push_back(
                        {name == names_.end() ? "another" : name->second, share.memory_bytes.value_or(0)});
                }
            }
            // A minute that reaches past the job's time, or a sample from before the clock was set back, is not its
            // own.
            const bool is_in_use = had(id, frame.first, frame.last, false);
            const bool is_allocated = had(id, frame.first, frame.last, true);
            if (moment.is_present ? !is_in_use && !is_allocated : is_in_use || !is_allocated || !recorded->sees_all)
                continue;
            watches_[at].add(moment);
            add_to_charts(at, moment);
        }
    }

    void add_to_charts(std::size_t at, const Moment& moment) {
        const auto step_of = [&](WallTime time) {
            const double share = Seconds(time - whole_.start).count() / std::max(whole_.duration_s, 0.001);
            return static_cast<std::size_t>(std::clamp(share * chart_steps, 0.0, chart_steps - 1.0));
        };
        // The last sample stands for the moments that were left of the job.
        const bool is_last = shifted(moment.time, moment.length) > whole_.end;
        JobGpu& gpu = report_.gpus[at];
        for (std::size_t step = step_of(shifted(moment.time, -moment.length));
             step <= step_of(is_last ? whole_.end : moment.time); ++step) {
            loads_[at][step].add(moment.busy_percent(), moment.length);
            gpu.memory_bytes[step] = std::max(gpu.memory_bytes[step], moment.is_present ? moment.own_bytes : 0);
            gpu.memory_used_bytes[step] = std::max(gpu.memory_used_bytes[step], moment.gpu.memory_used_bytes);
        }
    }

    /// For a job that fell between two samples, or whose samples are no longer kept.
    void suppose_fullest_moment(GpuWatch& watch, const JobGpu& gpu) const {
        for (const Tenancy& other : report_.neighbours) {
            if (other.ids != std::vector{gpu.id} || !other.peak_memory_bytes || !gpu.memory_total_bytes) continue;
            const std::uint64_t used =
                std::min(*other.peak_memory_bytes + gpu.peak_memory_bytes.value_or(0), *gpu.memory_total_bytes);
            if (*other.peak_memory_bytes < *gpu.memory_total_bytes / 2) continue;
            if (watch.most_crowded && used <= watch.most_crowded->gpu.memory_used_bytes) continue;
            watch.most_crowded = {.time = std::min(other.end, whole_.end),
                                  .gpu = {.memory_used_bytes = used},
                                  .memory_total_bytes = gpu.memory_total_bytes,
                                  .others = {{other.holder().describe(), *other.peak_memory_bytes}}};
        }
    }

    store::Database& database_;
    WallTime now_;
    std::vector<Stretch> own_;
    JobReport& report_;
    Stretch& whole_;
    std::vector<Recording> recordings_;
    std::map<std::int64_t, std::string> names_; // of the neighbours, by stretch
    std::vector<GpuWatch> watches_;             // these two are in the order of the report's GPUs
    std::vector<std::vector<TimeShare>> loads_;
};

std::string_view why_no_job_is_known(const sources::Origin& origin, const OpenHistory& history) {
    if (origin.simulate_past && !history.is_simulated_week)
        return "; the history in GPUWARD_STATE_DIR replaces the simulated week, so unset that variable to see the week";
    const bool is_empty = !history.database.one<int>("SELECT 1 FROM recordings");
    return is_empty ? "; gpuward monitor records jobs, and has not run here" : "";
}

} // namespace

Result<JobReport> read_job(const sources::Origin& origin, const JobQuery& query) {
    JobReport report{.host = origin.host_name(), .simulated = origin.simulated};
    const auto read = with_history(origin, [&](const OpenHistory& history) -> Result<> {
        auto stretches = find_stretches(history.database, query);
        if (!stretches) return pass_on(stretches);
        if (stretches->empty()) {
            return Failure(
                Error{fmt::format("{} {} is not in the history of {}{}", query.kind == "pid" ? "PID" : query.kind,
                                  query.name, report.host, why_no_job_is_known(origin, history)),
                      ENOENT});
        }
        JobReader(history, std::move(*stretches), report).read();
        return {};
    });
    return read.map([&] { return std::move(report); });
}

} // namespace gpuward::history
