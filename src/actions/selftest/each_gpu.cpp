#include <algorithm>
#include <list>

#include "actions/selftest/test_bench.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"

namespace gpuward::selftest {
namespace {

/// One GPU on its way through the schedule.
struct Candidate {
    int gpu = 0;
    std::optional<TestProcess> process{};
    std::map<Trial, TrialResult> results{};
    std::vector<double> stress_speeds{};
    bool is_out = false;

    void stop_all(const TrialStop& stop) {
        for (auto& [trial, result] : results) {
            if (!result.is_done && !result.wrong && !result.stop && result.left_out.empty()) result.stop = stop;
        }
        is_out = true;
    }

    bool takes(const TestStep& step) const {
        const TrialResult& result = results.at(step.trial);
        return !is_out && (step.action != TestStep::Action::run || (result.left_out.empty() && !result.wrong));
    }

    void add(const TestStep& step, const TrialResult& news) {
        TrialResult& result = results.at(step.trial);
        if (step.action == TestStep::Action::run && !news.stop) ++result.steps;
        if (step.action == TestStep::Action::prepare) result.bytes = news.bytes, result.free_bytes = news.free_bytes;
        if (!news.left_out.empty()) result.left_out = news.left_out;
        result.wrong = news.wrong;
        result.units = news.units;
        result.units_seen = std::max(result.units_seen, news.units_seen);
        // Other work can only slow a measurement, so the best counts. But a stress asks what speed lasts.
        result.speed = std::max(result.speed, news.speed);
        if (step.trial == Trial::stress && news.speed) stress_speeds.push_back(*news.speed);
        // All else rests on the memory.
        if (news.wrong && news.wrong->work == Trial::memory) is_out = true;
        if (!news.stop) return;
        if (*news.stop == interruption()) return stop_all(*news.stop);
        result.stop = news.stop;
        is_out = true;
    }
};

class SideBySide {
public:
    SideBySide(const TestBench& bench, const std::vector<int>& gpus, Seconds time_after)
        : bench_(bench), time_after_(time_after) {
        for (const int gpu : gpus) enter(candidates_.emplace_back(Candidate{gpu}));
    }

    std::vector<TrialResult> run() {
        const std::vector<Stage>& stages = bench_.schedule.stages;
        for (auto stage = stages.begin(); stage != stages.end(); ++stage) {
            const auto later = std::span(stage + 1, stages.end());
            run_stage(*stage, expected_time(later));
            const Trial trial = stage->first_step.trial;
            if (later.empty() || later.front().first_step.trial != trial) close(trial);
        }
        for (Candidate& candidate : candidates_) {
            if (candidate.process) candidate.process->dismiss();
        }
        std::vector<TrialResult> results;
        for (Candidate& candidate : candidates_) {
            if (candidate.process) candidate.process->wait_for_end();
            if (!candidate.stress_speeds.empty())
                candidate.results.at(Trial::stress).speed = upper_median(candidate.stress_speeds);
            for (auto& [trial, result] : candidate.results) results.push_back(std::move(result));
        }
        return results;
    }

private:
    using Wave = std::vector<Candidate*>;

    void enter(Candidate& candidate) const {
        for (const Stage& stage : bench_.schedule.stages) {
            const Trial trial = stage.first_step.trial;
            TrialResult& result = candidate.results[trial] = {trial, candidate.gpu};
            if (trial == Trial::stress && stage.first_step.budget == Seconds(0))
                result.left_out = "it was given no time";
            if (!bench_.is_enabled(candidate.gpu, trial)) result.left_out = "disabled in the config file";
        }
        auto process = TestProcess::start(bench_.plan_process({candidate.gpu}));
        if (!process) return candidate.stop_all({.message = "not tested: " + process.error().message});
        candidate.process.emplace(std::move(*process));
    }

    std::vector<Wave> waves_of(const Stage& stage) {
        std::vector<Wave> waves;
        std::map<std::string, std::size_t> next_wave;
        for (Candidate& candidate : candidates_) {
            if (!candidate.takes(stage.first_step)) continue;
            const std::string rival =
                stage.turns == TurnTaking::one_of_each_device ? bench_.snapshot.gpus[candidate.gpu].device_id() : "";
            const std::size_t wave = stage.turns == TurnTaking::all ? 0 : next_wave[rival]++;
            if (wave == waves.size()) waves.emplace_back();
            waves[wave].push_back(&candidate);
        }
        return waves;
    }

    Seconds expected_time(std::span<const Stage> stages) {
        Seconds time = time_after_;
        for (const Stage& stage : stages)
            time += stage.expected_step * stage.steps * static_cast<double>(waves_of(stage).size());
        return time;
    }

    void run_stage(const Stage& stage, Seconds time_after) {
        const Deadline began = Clock::now();
        for (unsigned number = 0; number < stage.steps; ++number) {
            const std::vector<Wave> waves = waves_of(stage);
            if (waves.empty()) return;
            const Seconds each = number == 0 ? stage.expected_step * static_cast<double>(waves.size())
                                             : Seconds(Clock::now() - began) / number;
            end_ = deadline_after(each * (stage.steps - number) + time_after);
            for (const Wave& wave : waves) run_wave(wave, stage.step(number));
        }
    }

    void run_wave(const Wave& wave, const TestStep& step) {
        // Early in a step of the stress, the GPUs are at their heaviest work.
        Deadline time_to_look = step.trial == Trial::stress ? deadline_after(step.budget / 4) : Deadline::max();
        const auto results = bench_.take(step, mapped(wave, [](Candidate* one) { return &*one->process; }), [&] {
            show(step);
            if (Clock::now() < time_to_look) return;
            time_to_look = Deadline::max();
            bench_.watch.look();
        });
        for (std::size_t at = 0; at < wave.size(); ++at) {
            wave[at]->add(step, results[at]);
            if (wave[at]->is_out) wave[at]->process->dismiss();
        }
    }

    void show(const TestStep& step) {
        const std::string_view what = step.action == TestStep::Action::open ? "starting" : kind_of(step.trial).check;
        const auto count = std::ranges::count(candidates_, false, &Candidate::is_out);
        if (bench_.progress == nullptr) return;
        bench_.progress->show(fmt::format("{} on {}", what, counted(count, "GPU")), end_ - Clock::now(),
                              std::exchange(shown_, what) != what);
    }

    void close(Trial trial) {
        for (Candidate& candidate : candidates_) candidate.results.at(trial).is_done = !candidate.is_out;
    }

    const TestBench& bench_;
    Seconds time_after_;
    std::list<Candidate> candidates_;
    Deadline end_;
    std::string_view shown_;
};

} // namespace

std::vector<TrialResult> test_each_gpu(const TestBench& bench, const std::vector<int>& gpus, Seconds time_after) {
    return SideBySide(bench, gpus, time_after).run();
}

} // namespace gpuward::selftest
