#include "sim/week.hpp"

#include <algorithm>
#include <array>

#include "history/chronicle.hpp"
#include "sim/layout.hpp"
#include "sim/workloads.hpp"
#include "sources/collector.hpp"
#include "store/attribution.hpp"
#include "store/logged_faults.hpp"
#include "store/notice.hpp"
#include "store/stretches.hpp"

namespace gpuward::sim {
namespace {

constexpr int minutes_per_sample = 5;
constexpr int week_min = 7 * 24 * 60;

constexpr int hours_ago(double hours) {
    return -static_cast<int>(hours * 60) / minutes_per_sample * minutes_per_sample;
}

constexpr int still_there = minutes_per_sample;
constexpr int power_off = hours_ago(111), power_on = hours_ago(108.5);

enum class Plot : std::uint8_t {
    healthy,
    uses_one,
    lags,
    hangs,
    overheats,
    grows,
    idles,
    ecc_error,
    page_fault,
    oom_kill
};

/// Times are minutes from now.
struct Story {
    std::string_view name; // a job's number, "pod", or empty for a login
    std::size_t user;
    int first_gpu, gpus;
    int start, end;
    int memory_percent;
    Plot plot = Plot::healthy;
};

// Those that are still there are the work that `demo status` shows. Job 41207 was requeued after an ECC error.
constexpr std::array usual_stories{
    Story{"41090", 1, 0, 4, hours_ago(166), hours_ago(131), 78},
    Story{"41102", 2, 4, 4, hours_ago(163), hours_ago(141), 30, Plot::uses_one},
    Story{"41120", 3, 4, 4, hours_ago(138), hours_ago(124), 64, Plot::lags},
    Story{"41128", 2, 0, 4, hours_ago(128), hours_ago(116), 70, Plot::ecc_error},
    Story{"41131", 1, 4, 4, hours_ago(122), hours_ago(112), 83, Plot::hangs},
    Story{"41150", 1, 0, 4, hours_ago(107), hours_ago(79), 81, Plot::overheats},
    Story{"41155", 2, 4, 1, hours_ago(103), hours_ago(96), 14, Plot::page_fault},
    Story{"41161", 3, 6, 2, hours_ago(95), hours_ago(84), 55, Plot::oom_kill},
    Story{"pod", 0, 5, 1, hours_ago(76), still_there, 90},
    Story{"41188", 3, 0, 4, hours_ago(75), hours_ago(41), 59},
    Story{"", 2, 7, 1, hours_ago(66), hours_ago(46), 68, Plot::grows},
    Story{"", 3, 6, 1, hours_ago(55), still_there, 9, Plot::idles},
    Story{"41192", 1, 7, 1, hours_ago(53), hours_ago(47), 31},
    Story{"41196", 2, 0, 4, hours_ago(37), hours_ago(13), 72},
    Story{"41207", 1, 0, 4, hours_ago(10), hours_ago(6), 81, Plot::ecc_error},
    Story{"41207", 1, 0, 4, hours_ago(5.2), still_there, 81},
    Story{"41213", 2, 4, 1, hours_ago(0.8), still_there, 14},
};

bool is_job(const Story& story) {
    return !story.name.empty() && story.name != "pod";
}

double progress_of(const Story& story, int minute) {
    return static_cast<double>(minute - story.start) / (story.end - story.start);
}

bool has_hung(const Story& story, int minute) {
    return story.plot == Plot::hangs && progress_of(story, minute) > 0.55;
}

double load_of(const Story& story, int rank, int minute) {
    const auto jitter = static_cast<double>(hash_bits(static_cast<std::uint64_t>(minute + week_min) * 8 + rank) % 9);
    if (story.plot == Plot::idles || minute == story.start) return 0;
    if (has_hung(story, minute)) return rank == 1 ? 0 : 100;
    const bool saves_a_checkpoint = (minute - story.start) % 120 == 115;
    return (story.name == "pod" || (story.plot == Plot::lags && rank == 2) ? 34
            : saves_a_checkpoint                                           ? 20
                                                                           : 90) +
           jitter;
}

class WeekWriter {
public:
    WeekWriter(const SimNode& node, store::Database& database) : database_(database) {
        SimNode empty = node;
        empty.tasks.clear();
        for (SimDevice& device : empty.devices) device.condition = {};
        const Needs needs = Needs::board | Needs::memory | Needs::power | Needs::boot;
        sources::Collector collector(origin_of(std::move(empty)), sources::Isolation::threads);
        idle_ = collector.collect({.needs = needs}).value_or(Snapshot());
        // On a node without work, nothing of the week may still be there.
        if (std::ranges::all_of(node.tasks, [](const SimProcess& task) { return task.uses.empty(); })) {
            for (Story& story : stories_) story.end = std::min(story.end, hours_ago(0.25));
        }
    }

    void write() {
        store::notice(memory_, {.snapshot = idle_});
        store::save_memory(database_, idle_, memory_);
        idle_.past.boards = memory_.boards;
        for (int minute = -week_min; minute <= 0; minute += minutes_per_sample) {
            if (minute == power_off) chronicle_.end(batch_);
            if (minute == power_on)
                store::add_event(database_, {EventKind::reboot, time_of(minute), time_of(minute), "", "reboot",
                                             Verdict::pass, "the node started"});
            for (const Story& story : stories_) run_hooks(story, minute);
            const bool is_down = minute >= power_off && minute < power_on;
            const Seconds interval = std::chrono::minutes(minutes_per_sample);
            const bool has_changed = !is_down && chronicle_.add(sample_at(minute), interval, 3 * interval, batch_);
            if (has_changed || minute == 0 || minute == power_off)
                history::store_samples(database_, std::exchange(batch_, {}));
        }
        store::save_memory(database_, idle_, memory_);
    }

private:
    WallTime time_of(int minute) const { return shifted(now_, std::chrono::minutes(minute)); }

    std::vector<int> gpus_of(const Story& story) const {
        std::vector<int> gpus = all_indexes(idle_);
        std::erase_if(gpus, [&](int gpu) { return gpu < story.first_gpu || gpu >= story.first_gpu + story.gpus; });
        return gpus;
    }

    int pid_of(const Story& story, int rank) const {
        return 11'000 + static_cast<int>(&story - stories_.data()) * 613 + rank;
    }

    static Ownership owner_of(const Story& story) {
        if (story.name != "pod") return {.slurm_job = std::string(story.name)};
        return {.pod_uid = "6f1c2a9e-52d4-4b7a-9c3e-81d0f4a7b265",
                .pod_name = "chat-7d9f6c5b8-x2x4q",
                .pod_namespace = "serving"};
    }

    void add_rank(Snapshot& snapshot, const Story& story, int index, int minute) const {
        const int rank = index - story.first_gpu;
        Gpu& gpu = snapshot.gpus[index];
        const double grown = story.plot == Plot::grows ? std::min(1.0, progress_of(story, minute) * 1.07)
                             : minute == story.start   ? 0.3
                                                       : 1;
        const auto bytes = static_cast<std::uint64_t>(static_cast<double>(gpu.memory_total_bytes.value_or(0)) *
                                                      story.memory_percent / 100 * grown);
        const double load = load_of(story, rank, minute), cap = gpu.power_cap_w.value_or(300);
        gpu.memory_used_bytes = gpu.memory_used_bytes.value_or(0) + bytes;
        gpu.partition_busy_percent = gpu.busy_percent = std::min(100.0, *gpu.busy_percent + load);
        gpu.power_w = cap * (has_hung(story, minute) ? 0.3 : 0.14 + 0.008 * *gpu.busy_percent);
        if (story.plot == Plot::overheats && rank == 0 && progress_of(story, minute) > 0.6)
            gpu.throttle_reasons = throttle::thermal;

        Process& process = snapshot.processes.emplace_back();
        process.pid = pid_of(story, rank);
        process.uid = users()[story.user].uid;
        process.user = std::string(users()[story.user].name);
        process.owner = owner_of(story);
        if (is_job(story)) process.rank = std::optional(rank);
        process.gpus = {{.gpu = index, .memory_bytes = bytes}};
    }

    timeline::Sample sample_at(int minute) const {
        timeline::Sample sample{.report = {idle_}, .gpus = all_indexes(idle_), .time = time_of(minute)};
        sample.taken += std::chrono::minutes(minute + week_min);
        for (Gpu& gpu : sample.report.snapshot.gpus) gpu.busy_percent = 0.0, gpu.throttle_reasons = 0U;
        for (const Story& story : stories_) {
            if (minute < story.start || minute >= story.end) continue;
            for (const int index : gpus_of(story)) {
                if (story.plot != Plot::uses_one || index == story.first_gpu)
                    add_rank(sample.report.snapshot, story, index, minute);
            }
        }
        return sample;
    }

    void add_event(PastEvent event, int index, WallTime time) {
        event.since = event.time = time;
        if (index >= 0) {
            event.device = idle_.gpus[index].device_id();
            event.ids = {idle_.gpus[index].id()};
            event.board = board_of(idle_.past.boards, idle_.gpus[index], idle_.gpus)->number;
        }
        if (event.kind != EventKind::acknowledgement)
            event.holder = store::holder_befallen(event, {}, &database_, idle_, {});
        store::add_event(database_, event);
        for (Board& board : memory_.boards) {
            if (event.is_incident && board.number == event.board) board.incidents.push_back({event.kind, time});
        }
    }

    void add_ending(const Story& story, const std::vector<int>& gpus, WallTime time) {
        const int pid = pid_of(story, 0);
        if (story.plot == Plot::ecc_error) {
            const int index = gpus[std::min<std::size_t>(2, gpus.size() - 1)];
            add_event({.kind = EventKind::uncorrectable,
                       .check = "ecc",
                       .rule = "uncorrectable",
                       .verdict = Verdict::fail,
                       .message = "2 uncorrectable ECC errors",
                       .is_incident = true},
                      index, time);
            add_event({.kind = EventKind::acknowledgement,
                       .check = "ecc",
                       .rule = "acknowledged",
                       .message = "root acknowledged: 2 uncorrectable ECC errors. Note: reset the hive"},
                      index, shifted(time, std::chrono::minutes(35)));
        } else if (story.plot == Plot::page_fault) {
            add_event({.kind = EventKind::page_fault,
                       .check = "kernel-log",
                       .rule = "page-fault",
                       .message = fmt::format("page fault in gmx (PID {})", pid),
                       .pid = pid},
                      gpus.front(), time);
        } else if (story.plot == Plot::oom_kill) {
            add_event({.kind = EventKind::oom_kill,
                       .rule = "oom-kill",
                       .message = store::describe_oom_kill({.pid = pid, .name = "python3", .at_cgroup_limit = true}),
                       .pid = pid},
                      -1, time);
        }
    }

    void run_hooks(const Story& story, int minute) {
        if (!is_job(story) || (minute != story.start && minute != story.end)) return;
        const std::vector<int> gpus = gpus_of(story);
        if (gpus.empty()) return;
        const WallTime time = shifted(time_of(minute), Seconds(minute == story.start ? -20 : -170));
        if (minute == story.start) {
            const std::string user(users()[story.user].name);
            return store::save_open_stretch(database_,
                                            job_allocation(std::string(story.name), user, ids_of(idle_, gpus), time));
        }
        history::store_samples(database_, std::exchange(batch_, {}));
        add_ending(story, gpus, shifted(time, Seconds(-12)));
        store::end_job(database_, std::string(story.name), time);
    }

    store::Database& database_;
    WallTime now_ = std::chrono::floor<std::chrono::minutes>(std::chrono::system_clock::now());
    std::array<Story, usual_stories.size()> stories_ = usual_stories;
    Snapshot idle_;
    store::FaultMemory memory_;
    history::Chronicle chronicle_;
    history::Batch batch_;
};

} // namespace

void simulate_week(const SimNode& node, store::Database& database) {
    WeekWriter(node, database).write();
}

} // namespace gpuward::sim
