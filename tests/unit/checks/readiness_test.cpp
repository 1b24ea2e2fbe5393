#include "checks/readiness.hpp"

#include <gmock/gmock.h>

#include "model/wire.hpp"
#include "render/check_views.hpp"
#include "sim/faults.hpp"
#include "sim/kinds.hpp"
#include "sim/layout.hpp"
#include "sources/collector.hpp"

namespace gpuward::checks {
namespace {

Snapshot simulated(std::string_view kind, const std::vector<std::string>& faults, Needs needs) {
    auto node = sim::make_node(kind);
    EXPECT_TRUE(sim::apply_faults(node.value(), faults));
    sources::Collector collector(sim::origin_of(std::move(*node)), sources::Isolation::threads);
    return collector.collect({.needs = needs, .timeout = Seconds(60)}).value();
}

Snapshot idle_node_with(const std::vector<std::string>& faults) {
    return simulated("idle", faults, needs_of(standard_checks(true), {}));
}

std::vector<int> not_ready(Readiness readiness, const Snapshot& snapshot, const config::Settings& settings = {}) {
    const Objections objections = objections_to(readiness, snapshot, all_indexes(snapshot), settings);
    std::vector<int> gpus = all_indexes(snapshot);
    std::erase_if(gpus, [&](int gpu) { return !objections[gpu]; });
    return gpus;
}

std::string all_findings(const Snapshot& snapshot, const Check* check) {
    return render::report_json({{}, judge(snapshot, all_indexes(snapshot), {check}, {})});
}

TEST(Readiness, AFaultRulesOutItsOwnGpuAndNoOther) {
    using ::testing::ElementsAre;
    using ::testing::IsEmpty;
    for (const auto& [fault, gpu] :
         {std::pair("kernel-log", 3), {"retired-pages", 6}, {"temperature", 3}, {"ecc", 5}}) {
        const Snapshot snapshot = idle_node_with({fault});
        EXPECT_THAT(not_ready(Readiness::fit, snapshot), ElementsAre(gpu)) << fault;
        EXPECT_THAT(not_ready(Readiness::working, snapshot), IsEmpty()) << fault;
    }
    for (const auto& [fault, gpu] : {std::pair("memory", 6), {"processes", 7}, {"dead-process", 7}}) {
        const Snapshot snapshot = idle_node_with({fault});
        EXPECT_THAT(not_ready(Readiness::idle, snapshot), ElementsAre(gpu)) << fault;
        EXPECT_THAT(not_ready(Readiness::fit, snapshot), IsEmpty()) << fault;
    }
}

TEST(Readiness, GoesByTheSitesLimitsButAlwaysCountsProcesses) {
    config::Settings settings;
    settings.checks.ecc.max_uncorrectable = 100;
    settings.checks.kernel_log.enabled = settings.checks.processes.enabled = settings.checks.memory.enabled = false;
    const Snapshot snapshot = idle_node_with({"ecc", "processes"});
    EXPECT_THAT(not_ready(Readiness::fit, snapshot, settings), ::testing::IsEmpty());
    EXPECT_THAT(not_ready(Readiness::idle, snapshot, settings), ::testing::ElementsAre(7));
}

TEST(Readiness, AGpuThatCannotWorkIsRuledOutEvenWhereItsCheckIsOff) {
    config::Settings settings;
    settings.checks.responsive.enabled = settings.checks.fabric.enabled = false;
    Snapshot snapshot = simulated("nvidia", {"fabric"}, needs_of(Readiness::working, settings));
    snapshot.gpus[7].state = GpuState::unresponsive;
    EXPECT_THAT(not_ready(Readiness::working, snapshot, settings), ::testing::ElementsAre(2, 7));
}

TEST(Readiness, HiddenGraphicsClientsLeaveAGpuIdleAndHiddenComputeProcessesDoNot) {
    Snapshot snapshot = idle_node_with({});
    snapshot.read_as_root = snapshot.processes_complete = false;
    EXPECT_THAT(not_ready(Readiness::idle, snapshot), ::testing::IsEmpty());
    snapshot.compute_processes_complete = false;
    EXPECT_EQ(not_ready(Readiness::idle, snapshot), all_indexes(snapshot));
}

TEST(Checks, GiveTheSameFindingsFromWhatTheyDeclareAsFromEverything) {
    const Needs everything =
        all_gpu_needs | all_process_needs | needs_of({all_checks().begin(), all_checks().end()}, {});
    const std::pair<const char*, std::vector<std::string>> nodes[] = {
        {"idle", {"kernel-log", "ecc", "memory", "pcie", "clocks", "throttle", "links"}},
        {"nvidia", {"kernel-log", "ecc"}}};
    for (const auto& [kind, faults] : nodes) {
        const Snapshot whole = simulated(kind, faults, everything);
        for (const Check* check : all_checks()) {
            const Snapshot least = decode_snapshot(encode_snapshot(simulated(kind, faults, needs_of({check}, {}))));
            EXPECT_EQ(all_findings(least, check), all_findings(whole, check)) << kind << ": " << check->name;
        }
    }
}

} // namespace
} // namespace gpuward::checks
