#include "health/checker.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "model/selector.hpp"
#include "os/files.hpp"

namespace gpuward::health {
namespace {

/// For when a driver has crashed the worker. The kernel's log may well say why, so a new worker reads what needs no
/// GPU.
Snapshot snapshot_without_gpus(sources::Collector& collector, sources::Request request, const std::string& error) {
    request.lists_gpus = false;
    Snapshot snapshot = collector.collect(request).value_or(Snapshot{.host = collector.origin().host_name(),
                                                                     .time = std::chrono::system_clock::now(),
                                                                     .simulated = collector.origin().simulated});
    snapshot.errors = {error};
    snapshot.gpus_listed = snapshot.gpus_complete = false;
    snapshot.processes_complete = snapshot.compute_processes_complete = false;
    return snapshot;
}

} // namespace

sources::Request Checker::request(Needs more) const {
    const bool remembers = request_.remembers && settings_.history.enabled;
    const Needs needs =
        checks::needs_of(request_.checks, settings_) | more | (remembers ? Needs::past : Needs::nothing);
    return {.needs = request_.saved_log ? without(needs, Needs::kernel_events) : needs,
            .timeout = settings_.read_timeout,
            .gres_file = settings_.slurm.gres_conf,
            .remembers = remembers};
}

Result<std::pair<Snapshot, std::vector<int>>> Checker::look(sources::Collector& collector, std::string_view selectors,
                                                            Needs more) const {
    auto taken = collector.collect(request(more | selector_needs(selectors)));
    Snapshot snapshot =
        taken ? std::move(*taken) : snapshot_without_gpus(collector, request(more), taken.error().message);
    if (request_.saved_log) snapshot.kernel_log = *request_.saved_log;
    auto gpus = selectors.empty() || !taken ? all_indexes(snapshot) : select_gpus(selectors, snapshot.gpus);
    if (!gpus) return pass_on(gpus);
    return std::pair(std::move(snapshot), std::move(*gpus));
}

checks::Report Checker::judge(Snapshot snapshot, std::optional<std::vector<int>> gpus) const {
    std::vector<int> judged = gpus ? std::move(*gpus) : all_indexes(snapshot);
    std::sort(judged.begin(), judged.end());
    std::vector<Finding> findings = checks::judge(snapshot, judged, request_.checks, settings_, request_.named);
    return {std::move(snapshot), std::move(findings), judged.size()};
}

Result<checks::Report> Checker::run(sources::Collector& collector, std::string_view selectors) const {
    auto seen = look(collector, selectors, request_.with_inventory ? checks::inventory_needs : Needs::nothing);
    if (!seen) return pass_on(seen);
    return judge(std::move(seen->first), std::move(seen->second));
}

} // namespace gpuward::health
