// fill_history FOLDER DAYS JOBS: writes the history of the demo's node, as its monitor and Slurm's hooks would have.
// JOBS run at any time, with 64 processes between them, and 2,000 end in a day. They are numbered from 1,000,000.
#include <cstdio>
#include <random>

#include "base/text.hpp"
#include "history/chronicle.hpp"
#include "sim/kinds.hpp"
#include "sim/layout.hpp"
#include "sources/collector.hpp"
#include "store/stretches.hpp"
#include "store/upkeep.hpp"

namespace gpuward {
namespace {

constexpr int process_count = 64;
constexpr int jobs_per_day = 2000;
constexpr int samples_per_day = 8640;
constexpr Seconds interval{10};
/// Fewer commits than the monitor's leave the same rows, and much sooner.
constexpr int samples_per_commit = 60;

class Filler {
public:
    Filler(Snapshot idle, int samples, int jobs) : samples_(samples), running_(jobs) {
        sample_.gpus = all_indexes(idle);
        idle.processes.resize(process_count);
        sample_.report.snapshot = std::move(idle);
    }

    Result<> fill(store::Store& store) {
        const WallTime now = std::chrono::system_clock::now();
        for (int at = 0; at <= samples_; ++at) {
            sample_.time = shifted(now, (at - samples_) * interval);
            sample_.taken += std::chrono::duration_cast<Clock::duration>(interval);
            for (std::size_t slot = 0; slot < running_.size(); ++slot) {
                if (running_[slot].ends_at <= at) replace_job(slot, at);
            }
            vary_readings();
            chronicle_.add(sample_, interval, 3 * interval, batch_);
            if (at == samples_) stop();
            if (at % samples_per_commit != 0 && at != samples_) continue;
            if (auto written = store.write([&](store::Database& database) { commit(database, at); }); !written)
                return written;
        }
        store.checkpoint();
        return {};
    }

private:
    struct Job {
        Stretch allocation{};
        double ends_at = 0; // in samples
    };

    double between(double least, double most) { return std::uniform_real_distribution(least, most)(random_); }

    /// A job's processes are each on another GPU, which gives a sample the most to say.
    void replace_job(std::size_t slot, int at) {
        Job& job = running_[slot];
        if (at > 0) ended_.emplace_back(std::move(job.allocation), shifted(sample_.time, Seconds(-6)));
        const WallTime start = shifted(sample_.time, Seconds(-5));
        const int number = next_job_++, uid = 2000 + number % 50;
        const std::string user = fmt::format("user{}", uid);
        job.allocation = job_allocation(std::to_string(number), user, {}, start);
        job.ends_at += between(0.1, 1.9) * static_cast<double>(running_.size()) * samples_per_day / jobs_per_day;

        Snapshot& snapshot = sample_.report.snapshot;
        const std::size_t ranks = process_count / running_.size();
        for (std::size_t place = slot * ranks; place < (slot + 1) * ranks; ++place) {
            const int gpu = static_cast<int>(place % snapshot.gpus.size());
            Process& process = snapshot.processes[place];
            process.pid = next_pid_++;
            process.uid = static_cast<std::uint32_t>(uid);
            process.user = user;
            process.owner = job.allocation.owner;
            process.gpus = {{.gpu = gpu}};
            job.allocation.holds.push_back({snapshot.gpus[gpu].id(), start, start});
        }
        begun_.push_back(job.allocation);
    }

    void vary_readings() {
        Snapshot& snapshot = sample_.report.snapshot;
        for (Gpu& gpu : snapshot.gpus) {
            gpu.partition_busy_percent = gpu.busy_percent = between(40, 100);
            gpu.power_w = between(150, 300);
            gpu.memory_used_bytes = std::uint64_t{0};
        }
        for (Process& process : snapshot.processes) {
            const auto bytes = static_cast<std::uint64_t>(between(1, 7) * GiB);
            process.gpus.front().memory_bytes = bytes;
            auto& used = snapshot.gpus[process.gpus.front().gpu].memory_used_bytes;
            used = *used + bytes;
        }
    }

    void stop() {
        chronicle_.end(batch_);
        for (Job& job : running_) ended_.emplace_back(std::move(job.allocation), sample_.time);
    }

    void commit(store::Database& database, int at) {
        for (const Stretch& allocation : std::exchange(begun_, {})) store::save_open_stretch(database, allocation);
        history::store_samples(database, std::exchange(batch_, {}));
        for (auto& [allocation, end] : std::exchange(ended_, {}))
            store::end_allocation(database, std::move(allocation), end, true);
        store::tidy(database, {}, sample_.time, at * interval);
    }

    int samples_;
    std::vector<Job> running_;
    int next_job_ = 1'000'000, next_pid_ = 1'000'000;
    std::mt19937_64 random_;
    timeline::Sample sample_;
    history::Chronicle chronicle_;
    history::Batch batch_;
    std::vector<Stretch> begun_; // these two are the hooks' work since the last commit
    std::vector<std::pair<Stretch, WallTime>> ended_;
};

Result<> fill_history(const std::vector<std::string>& words) {
    const auto number = [&](std::size_t at) { return static_cast<int>(parse_unsigned(words[at]).value_or(0)); };
    if (words.size() != 3 || number(1) <= 0 || (number(2) != 8 && number(2) != 64))
        return fail("usage: fill_history FOLDER DAYS 8|64");
    auto node = sim::make_node("mi210");
    if (!node) return pass_on(node);
    sources::Collector collector(sim::origin_of(std::move(*node)), sources::Isolation::threads);
    auto idle = collector.collect({.needs = Needs::board | Needs::memory | Needs::power});
    if (!idle) return pass_on(idle);
    store::Store store(words[0], store::Store::Access::write);
    return Filler(std::move(*idle), number(1) * samples_per_day, number(2)).fill(store);
}

} // namespace
} // namespace gpuward

int main(int count, char** words) {
    const auto filled = gpuward::fill_history({words + 1, words + count});
    if (!filled) std::fprintf(stderr, "%s\n", filled.error().message.c_str());
    return filled ? 0 : 1;
}
