#include "health/checker.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "health/acknowledged_file.hpp"
#include "health/gatherer.hpp"
#include "model/selector.hpp"
#include "os/files.hpp"

namespace gpuward::health {
namespace {

/// Stands in where there is no answer at all, so that the checks still say so.
Snapshot failed_snapshot(const sources::Origin& origin, std::string error) {
    return {.host = origin.host_name(),
            .time = std::chrono::system_clock::now(),
            .simulated = origin.simulated,
            .errors = {std::move(error)},
            .gpus_complete = false,
            .processes_complete = false};
}

} // namespace

Checker::Checker(sources::Origin origin, config::Settings settings, CheckRequest request)
    : origin_(std::move(origin)),
      settings_(std::move(settings)),
      request_(std::move(request)),
      gatherer_(std::make_unique<Gatherer>(origin_, settings_, request_)) {}

Checker::Checker(Checker&&) noexcept = default;
Checker& Checker::operator=(Checker&&) noexcept = default;
Checker::~Checker() = default;

Needs Checker::needs() const {
    return needs_of(request_.checks, settings_);
}

checks::Evidence Checker::finish_gathering(Snapshot snapshot, std::optional<std::vector<int>> gpus) {
    checks::Evidence evidence{gatherer_->finish(), std::move(snapshot), {}, request_.named};
    evidence.confined =
        ::geteuid() != 0 || !evidence.snapshot.host_pids_visible || evidence.snapshot.gpus_hidden.value_or(false);
    if (gpus) {
        evidence.gpus = std::move(*gpus);
        std::sort(evidence.gpus.begin(), evidence.gpus.end());
    } else {
        evidence.gpus.resize(evidence.snapshot.gpus.size());
        std::iota(evidence.gpus.begin(), evidence.gpus.end(), 0);
    }
    return evidence;
}

Result<checks::Evidence> Checker::gather(sources::Collector& collector, std::string_view selectors) {
    gatherer_->start();
    const Needs wanted =
        needs() | selector_needs(selectors) | (request_.with_inventory ? checks::inventory_needs : Needs::nothing);
    auto snapshot = collector.collect({.needs = wanted, .timeout = settings_.read_timeout});
    checks::Evidence evidence =
        finish_gathering(snapshot ? std::move(*snapshot) : failed_snapshot(origin_, snapshot.error().message), {});
    if (selectors.empty() || !snapshot) return evidence;
    auto gpus = select_gpus(selectors, evidence.snapshot.gpus);
    if (!gpus) return pass_on(gpus);
    std::sort(gpus->begin(), gpus->end());
    evidence.gpus = std::move(*gpus);
    return evidence;
}

checks::Report Checker::report_on(checks::Evidence evidence) const {
    std::vector<Finding> findings = checks::judge(evidence, request_.checks, settings_);
    return {std::move(evidence.snapshot), std::move(findings), evidence.gpus.size()};
}

checks::Report Checker::judge(Snapshot snapshot, std::optional<std::vector<int>> gpus) {
    gatherer_->start();
    return report_on(finish_gathering(std::move(snapshot), std::move(gpus)));
}

Result<checks::Report> Checker::run(sources::Collector& collector, std::string_view selectors) {
    auto evidence = gather(collector, selectors);
    if (!evidence) return pass_on(evidence);
    return report_on(std::move(*evidence));
}

Result<std::string> Checker::acknowledge(sources::Collector& collector, std::string_view selectors) {
    if (!request_.state_folder) {
        return fail(
            "under --root and demo the machine's acknowledgements are left alone; set GPUWARD_STATE_DIR to a folder");
    }
    const auto evidence = gather(collector, selectors);
    if (!evidence) return pass_on(evidence);
    const Snapshot& snapshot = evidence->snapshot;
    if (!snapshot.gpus_complete) return fail("nothing was acknowledged: {}", join(snapshot.errors, "; "));
    if (snapshot.gpus.empty()) return fail("nothing was acknowledged: {}", sources::explain_no_gpus(snapshot));
    if (selectors.empty() && snapshot.gpus_hidden.value_or(false))
        return fail("nothing was acknowledged: some GPUs are hidden from this process; run it as root, on the host");
    if (evidence->log.missing == Missing::invalid) return fail("nothing was acknowledged: {}", evidence->log.problem);
    for (const int index : evidence->gpus) {
        const Gpu& gpu = snapshot.gpus[index];
        if (gpu.state == GpuState::unresponsive || gpu.state == GpuState::resetting) {
            return fail("nothing was acknowledged: GPU {} ({}) is {}", index, gpu.id(), name_of(gpu.state));
        }
    }
    const auto saved =
        save_acknowledged(*request_.state_folder, checks::acknowledge_evidence(*evidence, selectors.empty()));
    if (!saved) return pass_on(saved);
    return fmt::format("Acknowledged the {}counters of {}{} in {}", selectors.empty() ? "inventory and " : "",
                       counted(evidence->gpus.size(), "GPU"),
                       evidence->log.missing ? "" : ", and the kernel log so far,",
                       acknowledged_path(*request_.state_folder));
}

} // namespace gpuward::health
