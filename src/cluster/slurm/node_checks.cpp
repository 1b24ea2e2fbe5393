#include "cluster/slurm/node_checks.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/text.hpp"
#include "cluster/slurm/scontrol.hpp"
#include "health/reap/numbering.hpp"
#include "health/reap/outcome_views.hpp"
#include "health/reap/reaper.hpp"

namespace gpuward::cluster {
namespace {

constexpr unsigned settle_poll_us = 200'000;

health::CheckList idle_checks_only() {
    health::CheckList checks = health::standard_checks(true);
    std::erase_if(checks, [](const health::Check* check) { return check->set != health::CheckSet::idle; });
    return checks;
}

std::vector<int> indexes_with_ids(const std::vector<std::string>& ids, const Snapshot& snapshot) {
    std::vector<int> indexes;
    for (const Gpu& gpu : snapshot.gpus) {
        if (std::find(ids.begin(), ids.end(), gpu.id()) != ids.end()) indexes.push_back(gpu.index);
    }
    return indexes;
}

bool fails_the_count(const health::Report& report) {
    return std::ranges::any_of(report.findings, [](const Finding& finding) {
        return finding.check == "gpu-count" && finding.verdict == Verdict::fail;
    });
}

Finding unknown_if_idle(std::string why) {
    return {.check = "processes", .verdict = Verdict::unknown, .message = std::move(why)};
}

} // namespace

NodeChecks::NodeChecks(const HookRequest& request, const HookLog& log)
    : request_(request),
      log_(log),
      collector_(request.origin),
      standard_(request.origin, request.settings, {.state_folder = request.state_folder}),
      idle_(request.origin, request.settings, {.checks = idle_checks_only(), .state_folder = request.state_folder}) {}

Result<Snapshot> NodeChecks::look(Needs needs) {
    return collector_.collect({.needs = needs, .timeout = request_.settings.read_timeout});
}

health::Report NodeChecks::check_node() {
    return standard_.run(collector_).value_or(health::Report{});
}

std::vector<Finding> NodeChecks::check_idle(const std::vector<std::string>& ids) {
    auto snapshot = look(idle_.needs());
    if (!snapshot) return {unknown_if_idle(snapshot.error().message)};
    const std::vector<int> gpus = indexes_with_ids(ids, *snapshot);
    std::vector<Finding> findings;
    for (const std::string& id : ids) {
        if (indexes_with_ids({id}, *snapshot).empty()) findings.push_back(unknown_if_idle(id + " is no longer listed"));
    }
    if (gpus.empty()) return findings;
    std::ranges::move(idle_.judge(std::move(*snapshot), gpus).findings, std::back_inserter(findings));
    return findings;
}

/// It asks the gpu-count check even where that is switched off.
bool NodeChecks::may_lack_a_gpu(const Snapshot& snapshot) const {
    return !health::confirm_numbering(request_.origin, snapshot, request_.settings, request_.state_folder);
}

Result<JobGpus> NodeChecks::locate(const GpuGrant& grant, const Snapshot& snapshot) const {
    const auto gres = config::load_gres(request_.origin.root, request_.settings.slurm.gres_conf, request_.node);
    if (!gres) return pass_on(gres);
    return find_job_gpus(grant, *gres, snapshot.gpus);
}

health::Report NodeChecks::check_job(const GpuGrant& grant) {
    const auto snapshot = look(standard_.needs() | idle_.needs() | Needs::board);
    if (!snapshot) return check_node();
    auto job = locate(grant, *snapshot);
    const std::vector<int> gpus = job ? indexes_with_ids(job->ids, *snapshot) : std::vector<int>{};
    health::Report report = job ? standard_.judge(*snapshot, gpus) : health::Report{};
    if (job && job->by_position && (fails_the_count(report) || may_lack_a_gpu(*snapshot)))
        job = fail("a GPU may be missing, which shifts the numbers");
    if (!job) {
        log_.problem(
            fmt::format("cannot tell the job's GPUs from {}={}: {}; running only the default checks, on all GPUs",
                        grant.variable, grant.value, job.error().message));
        return standard_.judge(*snapshot);
    }
    log_.note(fmt::format("{}={} is GPU {} ({})", grant.variable, grant.value, format_number_list(gpus),
                          join(job->ids, ", ")));
    std::vector<Finding> idle = idle_.judge(*snapshot, gpus).findings;
    if (overall_verdict(idle) == Verdict::fail) {
        if (request_.hook == Hook::epilog && request_.settings.slurm.kill) reap_leftovers(job->ids);
        idle = settle(without_shared(job->ids, *snapshot));
    }
    report.findings.insert(report.findings.end(), idle.begin(), idle.end());
    return report;
}

/// With shards, MPS or gang scheduling, a GPU has several jobs, and is not meant to be idle.
std::vector<std::string> NodeChecks::without_shared(std::vector<std::string> ids, const Snapshot& snapshot) const {
    if (!request_.origin.root.is_machine()) return ids;
    const Scontrol scontrol(request_.settings.slurm.scontrol, request_.node);
    std::map<std::string, bool> alive{{"", false}, {request_.job(), false}};
    for (const int gpu : indexes_with_ids(ids, snapshot)) {
        for (const Process& process : snapshot.processes) {
            if (process.use_of(gpu) == nullptr || process.owner.job_from_environment) continue;
            const std::string& job = process.owner.slurm_job;
            if (!alive.contains(job)) {
                const auto answer = scontrol.is_job_alive(job);
                if (!answer) log_.problem(fmt::format("taking job {} as ended: {}", job, answer.error().message));
                alive[job] = answer.value_or(false);
            }
            if (!alive[job]) continue;
            log_.note(fmt::format("GPU {} is shared with job {}, so it need not be idle", gpu, job));
            std::erase(ids, snapshot.gpus[gpu].id());
            break;
        }
    }
    return ids;
}

/// The driver frees a process's memory some time after it has ended.
std::vector<Finding> NodeChecks::settle(const std::vector<std::string>& ids) {
    const bool can_change = request_.origin.root.is_machine() || !request_.origin.folder.empty();
    const Deadline deadline = deadline_after(can_change ? request_.settings.slurm.settle : Seconds{0});
    for (;; ::usleep(settle_poll_us)) {
        std::vector<Finding> findings = check_idle(ids);
        if (overall_verdict(findings) != Verdict::fail || Clock::now() >= deadline) return findings;
    }
}

void NodeChecks::reap_leftovers(const std::vector<std::string>& ids) {
    health::Aim aim{.gpu_ids = ids, .job = request_.job(), .spare_other_jobs = true};
    const auto uid = parse_unsigned(find_variable(request_.environment, "SLURM_JOB_UID").value_or(""));
    if (uid && *uid <= UINT32_MAX) aim.uid = static_cast<std::uint32_t>(*uid);
    if (aim.job.empty()) return log_.problem("SLURM_JOB_ID is not set, so nothing is killed");
    const auto outcome = health::reap(collector_, request_.origin.root, aim, request_.settings, !request_.acts());
    if (!outcome) return log_.problem(outcome.error().message);
    for (const health::Reaped& reaped : outcome->processes) log_.problem(health::describe(reaped));
    for (const std::string& doubt : outcome->doubts) log_.problem(doubt);
}

} // namespace gpuward::cluster
