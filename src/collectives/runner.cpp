#include "collectives/runner.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "os/files.hpp"
#include "os/interruption.hpp"
#include "os/launch_pool.hpp"
#include "os/progress_line.hpp"

namespace gpuward::collectives {
namespace {

/// Pairings run side by side, and each pairing's operations one after another.
class RoundLauncher {
public:
    RoundLauncher(const Hosts& hosts, const RunnerSettings& settings)
        : hosts_(hosts), settings_(settings), pool_(settings.parallel) {}

    RoundResult run(const RoundOrder& order) {
        order_ = &order;
        result_ = {std::vector<std::vector<Run>>(order.pairings.size())};
        done_ = 0;
        for (std::size_t i = order.pairings.size(); i-- > 0;) queue(i);
        show_progress(true);
        pool_.run([&] { show_progress(false); });
        result_.interrupted = os::interrupted();
        return std::move(result_);
    }

private:
    /// Queues the next operation of one pairing.
    void queue(std::size_t place) {
        const Hosts hosts = hosts_of(order_->pairings[place], hosts_);
        const std::string& operation = settings_.operations[result_.runs[place].size()];
        const Expectation expected{hosts, operation, settings_.setup.gpus_per_node * static_cast<int>(hosts.size()),
                                   settings_.model};
        pool_.add_first([this, expected] { return launch_of(settings_.setup, expected.hosts, expected.operation); },
                        [this, expected, place](const os::LaunchResult& result, Seconds took) {
                            finish(place, expected, result, took);
                        });
    }

    void finish(std::size_t place, const Expectation& expected, const os::LaunchResult& result, Seconds took) {
        std::vector<Run>& runs = result_.runs[place];
        runs.push_back(read_launched_run(result, expected, std::min(took, settings_.setup.time_limit)));
        if (result) save(expected, result->output);
        if (result && settings_.on_output) settings_.on_output(result->output);
        ++finished_runs_;
        time_spent_ += took;
        // After a hang the other operations would only wait out the time limit too.
        if (runs.size() < settings_.operations.size() && runs.back().outcome != RunOutcome::hung) return queue(place);
        ++done_;
    }

    void save(const Expectation& expected, std::string_view output) const {
        if (settings_.output_folder.empty()) return;
        const auto saved = os::replace_file(fmt::format("{}/round{}-{}-{}.txt", settings_.output_folder, order_->number,
                                                        join(expected.hosts, "+"), expected.operation),
                                            output);
        if (!saved) os::tell(saved.error().message);
    }

    std::optional<Seconds> time_left() const {
        if (finished_runs_ == 0) return std::nullopt;
        const auto waves = [&](std::size_t pairings) {
            return (pairings + settings_.parallel - 1) / settings_.parallel;
        };
        const std::size_t pairings = order_->pairings.size();
        const std::size_t waves_left = waves(pairings - done_) + order_->rounds_ahead * waves(pairings);
        return time_spent_ * static_cast<double>(waves_left * settings_.operations.size()) /
               static_cast<double>(finished_runs_);
    }

    void show_progress(bool milestone) {
        const std::string stage =
            order_->is_retry ? " (retries)" : fmt::format(" of {}", order_->number + order_->rounds_ahead);
        const std::string work = counted(order_->pairings.size(), order_->pairings[0].alone() ? "host" : "pair");
        if (os::interrupted()) return progress_.show("interrupted: ending the tests that are running", {});
        progress_.show(fmt::format("round {}{}: {} of {} done", order_->number, stage, done_, work), time_left(),
                       milestone);
    }

    const Hosts& hosts_;
    const RunnerSettings& settings_;
    os::LaunchPool pool_;
    os::ProgressLine progress_;
    const RoundOrder* order_ = nullptr;
    RoundResult result_;
    std::size_t done_ = 0;
    std::size_t finished_runs_ = 0;
    Seconds time_spent_{0};
};

} // namespace

Campaign launch_campaign(const CampaignPlan& plan, const RunnerSettings& settings) {
    const os::InterruptionGuard guard;
    RoundLauncher launcher(plan.hosts, settings);
    return run_campaign(plan, [&](const RoundOrder& order) { return launcher.run(order); });
}

} // namespace gpuward::collectives
