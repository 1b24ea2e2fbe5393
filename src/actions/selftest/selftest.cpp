#include "actions/selftest/selftest.hpp"

#include <unistd.h>

#include <random>

#include "actions/selftest/claim.hpp"
#include "actions/selftest/record.hpp"
#include "actions/selftest/test_bench.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "checks/hardware.hpp"
#include "os/interruption.hpp"
#include "sources/runtime_view.hpp"

namespace gpuward::selftest {
namespace {

constexpr Seconds simulated_measure{0.004}, simulated_stress{0.2};

std::string setup_of(const Gpu& gpu) {
    std::string setup = gpu.name.value_or(gpu.architecture.value_or(std::string(name_of(gpu.vendor))));
    if (gpu.compute_units) setup += fmt::format(", {} units", *gpu.compute_units);
    if (gpu.compute_partition) setup += ", " + *gpu.compute_partition;
    if (gpu.memory_partition) setup += ", " + *gpu.memory_partition;
    return setup;
}

/// A runtime may offer each partition all of its device's memory, and an APU all of the host's. Those that are not
/// tested keep their share, since a job may be on them.
std::uint64_t memory_limit_of(const Gpu& gpu, const Snapshot& snapshot) {
    const auto count = [&](auto holds) {
        return std::max<std::uint64_t>(1, std::ranges::count_if(snapshot.gpus, holds));
    };
    const std::uint64_t own =
        gpu.memory_total_bytes.value_or(UINT64_MAX) / count([&](const Gpu& other) { return share_memory(gpu, other); });
    if (!gpu.shares_system_memory) return own;
    const auto ram = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
    const auto spare =
        static_cast<std::uint64_t>(0.75 * ram * (1 - snapshot.host_load.memory_used_share().value_or(0.5)));
    return std::min(own, spare / count([](const Gpu& other) { return other.shares_system_memory; }));
}

class Selftest {
public:
    Selftest(const sources::Origin& origin, const config::Settings& settings, const Snapshot& snapshot,
             const visibility::Machine& machine, const Claim& claim)
        : origin_(origin), settings_(settings), snapshot_(snapshot), machine_(machine), claim_(claim) {}

    SelftestRun run(const SelftestRequest& request, sources::Collector& collector) {
        const bool is_full = request.level == Thoroughness::full;
        const config::SelftestSettings& usual = settings_.selftest;
        Seconds usual_stress = is_full ? usual.full_stress : usual.quick_stress;
        if (origin_.simulated) usual_stress = std::min(usual_stress, simulated_stress);
        run_ = {.level = is_full ? "full" : "quick",
                .seed = request.seed.value_or(origin_.simulated ? 1 : std::random_device()()),
                .stress = request.stress.value_or(usual_stress)};
        for (const auto& [gpu, refusal] : claim_.refused) leave_untested(gpu, refusal);
        if (origin_.simulated || origin_.root.is_machine()) {
            test(request, collector);
        } else {
            for (const int gpu : claim_.leased)
                leave_untested(gpu, {.message = "not tested: under --root these are not this machine's GPUs"});
        }
        for (TrialResult& result : run_.results) {
            const std::string setup = setup_of(snapshot_.gpus[result.gpu]);
            result.setup = result.peer ? setup + ", " + result.setup : setup;
        }
        return std::move(run_);
    }

private:
    void leave_untested(int gpu, const TrialStop& why) {
        for (const TrialKind& kind : trial_kinds())
            run_.results.push_back({.trial = kind.trial, .gpu = gpu, .stop = why});
    }

    void test(const SelftestRequest& request, sources::Collector& collector) {
        const std::vector<int>& gpus = claim_.leased;
        if (gpus.empty()) return;
        const Schedule schedule = make_schedule(request.level, run_.seed,
                                                origin_.simulated ? simulated_measure : settings_.selftest.measure_for,
                                                run_.stress, gpus.size());
        PassiveWatch watch(collector, settings_, snapshot_, gpus);
        os::ProgressLine progress;
        const TestBench bench{snapshot_,       settings_,
                              schedule,        [&](const auto& seen) { return plan_process(seen); },
                              watch,           request.shows_progress ? &progress : nullptr,
                              request.deadline};
        const std::vector<TrialResult> all_pairs = linked_pairs(snapshot_, gpus);
        std::vector<TrialResult> own = test_each_gpu(bench, gpus, time_for_pairs(bench, all_pairs.size()));
        std::ranges::move(own, std::back_inserter(run_.results));
        test_links(bench, all_pairs);
        run_.watched = watch.conclude();
    }

    /// A GPU that went wrong by itself is left out, since it would bring suspicion on its peers.
    void test_links(const TestBench& bench, const std::vector<TrialResult>& all_pairs) {
        std::vector<int> sound;
        for (const int gpu : claim_.leased) {
            const auto ended_it = std::ranges::find_if(run_.results, [&](const TrialResult& result) {
                return result.gpu == gpu && (result.stop || (result.wrong && result.wrong->work == Trial::memory));
            });
            if (!bench.is_enabled(gpu, Trial::peer)) {
                run_.results.push_back({.trial = Trial::peer, .gpu = gpu, .left_out = "disabled in the config file"});
            } else if (ended_it == run_.results.end()) {
                sound.push_back(gpu);
            } else if (ended_it->stop == interruption()) {
                run_.results.push_back({.trial = Trial::peer, .gpu = gpu, .stop = ended_it->stop});
            } else {
                run_.results.push_back({.trial = Trial::peer, .gpu = gpu});
            }
        }
        std::vector<TrialResult> pairs = linked_pairs(snapshot_, sound);
        for (const int index : sound) {
            const Gpu& gpu = snapshot_.gpus[index];
            const auto is_from_it = [&](const TrialResult& pair) {
                return checks::same_device(snapshot_.gpus[pair.gpu], gpu);
            };
            if (std::ranges::any_of(pairs, is_from_it)) continue;
            TrialResult& alone = run_.results.emplace_back(TrialResult{.trial = Trial::peer, .gpu = index});
            const bool is_linked = std::ranges::any_of(all_pairs, is_from_it);
            if (is_linked && bench.is_interrupted()) {
                alone.stop = interruption();
            } else if (is_linked) {
                alone.left_out = "the GPUs that it is linked to took no part in this check";
            } else if (gpu.peers || gpu.peers.missing_as(Missing::unsupported)) {
                alone.left_out = "no XGMI link or NVLink to another GPU under test";
            } else {
                alone.stop = {
                    .message = fmt::format("not tested: its links cannot be read ({})", name_of(gpu.peers.reason()))};
            }
        }
        test_pairs(bench, pairs);
        std::ranges::move(pairs, std::back_inserter(run_.results));
    }

    TestProcessPlan plan_process(const std::vector<int>& seen) const {
        const std::vector<Gpu> gpus = mapped(seen, [&](int gpu) { return snapshot_.gpus[gpu]; });
        if (origin_.simulated) {
            const std::string flaws = origin_.root.read(simulated_flaws_file).value_or("");
            return {[=] { return make_simulated_runtime(gpus, flaws); }, std::vector(gpus.size(), UINT64_MAX)};
        }
        TestProcessPlan plan{
            [gpus, folder = settings_.selftest.runtime_folder] { return load_vendor_runtime(gpus, folder); },
            mapped(gpus, [&](const Gpu& gpu) { return memory_limit_of(gpu, snapshot_); }),
            visibility::pin(machine_, seen, visibility::PinStyle::rocr)};
        if (gpus.size() == 1) plan.cpus = parse_number_list(gpus.front().local_cpus.value_or("")).value_or(plan.cpus);
        return plan;
    }

    const sources::Origin& origin_;
    const config::Settings& settings_;
    const Snapshot& snapshot_;
    const visibility::Machine& machine_;
    const Claim& claim_;
    SelftestRun run_;
};

} // namespace

Result<checks::Report> run_selftest(const sources::Origin& origin, const config::Settings& settings,
                                    const SelftestRequest& request) {
    sources::Collector collector(origin);
    const pin::PinRequest wanted = Claim::pin_request(request.selectors);
    pin::NodeWatch node(wanted, settings, [&](sources::Request reading, bool /*last*/) {
        reading.remembers = settings.history.enabled;
        return collector.collect(reading);
    });
    const auto host =
        request.checks_host ? *checks::find_checks(std::vector<std::string>{"host"}) : checks::CheckList();
    const Needs more = checks::inventory_needs | PassiveWatch::needs(settings) | checks::needs_of(host, settings) |
                       Needs::power | Needs::host_memory;
    if (const auto read = node.read_afresh(more); !read) return pass_on(read);
    Snapshot snapshot = node.snapshot();
    const visibility::Machine machine = sources::describe_machine(snapshot, origin.root);

    const os::InterruptionGuard guard;
    Claim claim(origin);
    if (const auto made = claim.make(wanted, node, machine, request.environment); !made) return pass_on(made);
    snapshot.selftest = Selftest(origin, settings, node.snapshot(), machine, claim).run(request, collector);
    if (settings.history.enabled) recall_speeds(origin, snapshot);
    const checks::CheckList all(checks::selftest_checks().begin(), checks::selftest_checks().end());
    checks::Report report = health::Checker(settings, {all, all}).judge(std::move(snapshot), claim.asked);
    if (settings.history.enabled) record_selftest(origin, report);
    // The host's settings are no board's doing, so they join the report only once it is on record.
    for (Finding& finding : checks::judge(report.snapshot, sorted_set(claim.asked), host, settings)) {
        if (finding.verdict != Verdict::skip || finding.remark) report.findings.push_back(std::move(finding));
    }
    return report;
}

std::map<std::string, std::set<std::string>> checks_passed(const checks::Report& report) {
    const Snapshot& snapshot = report.snapshot;
    const std::vector<TrialResult> links = linked_pairs(snapshot, all_indexes(snapshot));
    std::map<std::string, std::set<std::string>> passed;
    for (const TrialResult& result : snapshot.selftest->results) {
        std::set<std::string>& names = passed[snapshot.gpus[result.gpu].id()];
        if (result.has_passed() && result.left_out.empty() && !result.peer) names.emplace(kind_of(result.trial).check);
    }
    for (auto& [id, names] : passed) {
        const auto is_from_it = [&, device = device_of(id)](const TrialResult& pair) {
            return pair.peer && snapshot.gpus[pair.gpu].device_id() == device;
        };
        const auto has_carried = [&](const TrialResult& pair) { return is_from_it(pair) && pair.has_passed(); };
        const auto carried = std::ranges::count_if(snapshot.selftest->results, has_carried);
        if (carried > 0 && carried == std::ranges::count_if(links, is_from_it))
            names.emplace(kind_of(Trial::peer).check);
    }
    return passed;
}

} // namespace gpuward::selftest
