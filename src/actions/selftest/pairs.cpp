#include <algorithm>
#include <set>

#include "actions/selftest/test_bench.hpp"
#include "base/lists.hpp"
#include "visibility/machine.hpp"

namespace gpuward::selftest {
namespace {

constexpr std::uint64_t peer_copy_memory = 288 * MiB;

const PeerLink* fast_link(const Gpu& from, const Gpu& to) {
    if (!from.peers) return nullptr;
    const auto link = std::ranges::find_if(*from.peers, [&](const PeerLink& each) {
        return device_of(each.peer_id) == to.device_id() &&
               (each.kind == LinkKind::xgmi || each.kind == LinkKind::nvlink);
    });
    return link == from.peers->end() ? nullptr : &*link;
}

/// Links of different widths, or through another GPU, are not expected to be equally fast.
std::string describe_link(const PeerLink& link) {
    if (link.kind == LinkKind::nvlink) return fmt::format("{} NVLinks", link.lanes.value_or(0));
    return fmt::format("XGMI of weight {} and {} MB/s", link.weight.value_or(0), link.bandwidth_mb_per_s.value_or(0));
}

/// A copy needs both GPUs in one process. One process serves all pairs, and is replaced when a pair has cost it.
class PairCopies {
public:
    PairCopies(const TestBench& bench, std::vector<TrialResult>& pairs) : bench_(bench), pairs_(pairs) {}

    void run() {
        for (TrialResult& pair : pairs_) {
            if (!is_due(pair)) continue;
            end_ = deadline_after(
                time_for_pairs(bench_, std::ranges::count_if(pairs_, [&](auto& p) { return is_due(p); })));
            if (bench_.is_interrupted()) {
                pair.stop = interruption();
            } else if (has_process_for(pair)) {
                copy(pair);
            }
        }
        end_process();
    }

private:
    static bool joins(const TrialResult& pair, int gpu) { return pair.gpu == gpu || pair.peer == gpu; }

    bool is_due(const TrialResult& pair) const {
        const auto has_cost_two = [&](int gpu) {
            return std::ranges::count_if(lost_, [&](const TrialResult* lost) { return joins(*lost, gpu); }) >= 2;
        };
        const auto is_its_reverse = [&](const TrialResult* lost) {
            return joins(*lost, pair.gpu) && joins(*lost, *pair.peer);
        };
        return !pair.is_done && !pair.stop && !has_cost_two(pair.gpu) && !has_cost_two(*pair.peer) &&
               std::ranges::none_of(lost_, is_its_reverse);
    }

    TrialResult take(const TestStep& step) {
        const auto show = [&] {
            if (bench_.progress != nullptr)
                bench_.progress->show(kind_of(Trial::peer).check, end_ - Clock::now(),
                                      !std::exchange(was_shown_, true));
        };
        return bench_.take(step, {&*process_}, show).front();
    }

    void end_process() {
        if (!process_) return;
        process_->wait_for_end();
        process_.reset();
    }

    /// Where none can be started, the pairs that it was for are stopped.
    bool has_process_for(const TrialResult& pair) {
        if (process_ && visibility::position_in(gpus_, pair.gpu)) return true;
        end_process();
        const Vendor vendor = bench_.snapshot.gpus[pair.gpu].vendor;
        std::vector<TrialResult*> served;
        gpus_.clear();
        for (TrialResult& other : pairs_) {
            if (!is_due(other) || bench_.snapshot.gpus[other.gpu].vendor != vendor) continue;
            served.push_back(&other);
            gpus_.insert(gpus_.end(), {other.gpu, *other.peer});
        }
        gpus_ = sorted_set(std::move(gpus_));
        prepared_.clear();
        TestProcessPlan plan = bench_.plan_process(gpus_);
        for (std::uint64_t& limit : plan.memory_limits) limit = std::min(limit, peer_copy_memory);
        auto started = TestProcess::start(plan);
        if (started) process_.emplace(std::move(*started));
        const auto stop = started ? take({TestStep::Action::open, Trial::peer}).stop
                                  : TrialStop{.message = "not tested: " + started.error().message};
        if (!stop) return true;
        for (TrialResult* other : served) other->stop = stop;
        end_process();
        return false;
    }

    void copy(TrialResult& pair) {
        TestStep step = bench_.schedule.peer_copy;
        step.gpu = *visibility::position_in(gpus_, pair.gpu);
        step.peer = *visibility::position_in(gpus_, *pair.peer);
        TrialResult news;
        for (const int end : {step.gpu, step.peer}) {
            if (!news.stop && !news.wrong && prepared_.insert(end).second)
                news = take({.action = TestStep::Action::prepare, .trial = Trial::peer, .gpu = end});
        }
        if (!news.stop && !news.wrong) news = take(step);
        pair.is_done = true;
        pair.wrong = news.wrong;
        pair.stop = news.stop;
        pair.speed = news.speed;
        if (!news.stop || bench_.is_interrupted()) return;
        lost_.push_back(&pair);
        end_process();
    }

    const TestBench& bench_;
    std::vector<TrialResult>& pairs_;
    std::optional<TestProcess> process_;
    std::vector<int> gpus_; // the process's
    std::set<int> prepared_;
    std::vector<const TrialResult*> lost_;
    Deadline end_;
    bool was_shown_ = false;
};

} // namespace

std::vector<TrialResult> linked_pairs(const Snapshot& snapshot, const std::vector<int>& gpus) {
    std::map<std::string, int> first_of_device;
    for (const int gpu : gpus) first_of_device.emplace(snapshot.gpus[gpu].device_id(), gpu);
    std::vector<TrialResult> pairs;
    for (const auto& [device, from] : first_of_device) {
        for (const auto& [other_device, to] : first_of_device) {
            const PeerLink* link = fast_link(snapshot.gpus[from], snapshot.gpus[to]);
            if (link != nullptr && from != to) pairs.push_back({Trial::peer, from, to, describe_link(*link)});
        }
    }
    return pairs;
}

Seconds time_for_pairs(const TestBench& bench, std::size_t count) {
    return count == 0 ? Seconds(0)
                      : bench.schedule.stages.front().expected_step +
                            bench.schedule.peer_copy.budget * static_cast<double>(count);
}

void test_pairs(const TestBench& bench, std::vector<TrialResult>& pairs) {
    PairCopies(bench, pairs).run();
}

} // namespace gpuward::selftest
