#include "checks/readiness.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "checks/occupants.hpp"

namespace gpuward::checks {
namespace {

CheckList checks_for(Readiness readiness) {
    if (readiness == Readiness::working) return *find_checks(std::vector<std::string>{"responsive", "fabric"});
    if (readiness == Readiness::idle) return idle_checks();
    // A run stays on this node, so it needs no adapter. A GPU that differs from the spec still works, and a mistaken
    // spec would refuse every run on every node.
    CheckList checks = standard_checks();
    std::erase_if(checks, [](const Check* check) { return check->name == "rdma" || check->name == "spec"; });
    return checks;
}

/// A site may switch these checks off so that they drain no node, but a hung GPU still cannot work, and one in use is
/// still not idle.
config::Settings with_essential_checks(config::Settings settings) {
    const auto is_essential = [](std::string_view check) {
        return check == "responsive" || check == "fabric" || check == "processes" || check == "memory";
    };
    config::CheckSettings& checks = settings.checks;
    checks.responsive.enabled = checks.fabric.enabled = checks.processes.enabled = checks.memory.enabled = true;
    std::erase_if(settings.models, [&](const config::ModelOverride& entry) {
        std::string_view key = entry.key;
        return take_until(key, '.') == "checks" && is_essential(take_until(key, '.')) && key == "enabled";
    });
    for (auto* lowered : {&settings.policy.warn, &settings.policy.pass})
        std::erase_if(*lowered, [&](std::string_view name) { return is_essential(take_until(name, '.')); });
    return settings;
}

bool rules_out(const Finding& finding, const Gpu& gpu, Readiness readiness) {
    // Joining the fabric only warns, since it may end at any moment, but CUDA cannot start until it has.
    if (finding.check == "fabric" && gpu.fabric_state.value_or("") == "in-progress") return true;
    return finding.verdict >= (readiness == Readiness::working ? Verdict::fail : Verdict::unknown);
}

/// `check` skips what the caller may not see, but what was not seen must not be handed out as fit or idle.
std::optional<Finding> doubt_about(const Gpu& gpu, const Snapshot& snapshot, Readiness readiness,
                                   const config::Settings& settings) {
    if (readiness == Readiness::fit && gpu.state == GpuState::denied)
        return Finding{
            .check = "responsive", .verdict = Verdict::unknown, .message = "no permission to read its sensors"};
    if (readiness == Readiness::idle && !compute_processes_known(snapshot, gpu, settings.checks.memory))
        return Finding{.check = "processes", .verdict = Verdict::unknown, .message = "processes cannot all be read"};
    // Which partition has this memory cannot be told, so it is reason enough to hand out none, and none to drain.
    const auto unowned = readiness == Readiness::idle && gpu.partition
                             ? unowned_device_memory(snapshot, gpu, config::checks_for(settings, gpu).memory)
                             : std::nullopt;
    if (unowned) {
        return Finding{.check = "memory",
                       .verdict = Verdict::unknown,
                       .message = fmt::format("no visible process owns {} of its device", format_bytes(*unowned))};
    }
    return std::nullopt;
}

Missing why_use_is_unknown(const Gpu& gpu) {
    if (gpu.state == GpuState::denied) return Missing::denied;
    if (gpu.state == GpuState::resetting) return Missing::resetting;
    if (gpu.state == GpuState::unresponsive) return Missing::timeout;
    if (!gpu.memory_used_bytes) return gpu.memory_used_bytes.reason();
    return Missing::denied; // some of its processes are out of sight
}

Gpu::Count count_compute_processes(const Snapshot& snapshot, const Gpu& gpu, const config::Settings& settings) {
    bool is_sure = compute_processes_known(snapshot, gpu, settings.checks.memory);
    std::uint64_t count = 0;
    for (const Process& process : snapshot.processes) {
        const GpuUse* use = process.use_of(gpu.index);
        if (use == nullptr || !use->compute) continue;
        ++count;
        if (is_in_doubt(*use, gpu)) is_sure = false;
    }
    // The driver files each process under this id.
    if (gpu.source == GpuSource::sysfs && !gpu.kfd_gpu_id) return gpu.kfd_gpu_id.reason();
    return is_sure ? Gpu::Count(count) : why_use_is_unknown(gpu);
}

} // namespace

Needs needs_of(Readiness readiness, const config::Settings& settings) {
    return needs_of(checks_for(readiness), with_essential_checks(settings));
}

Objections objections_to(Readiness readiness, const Snapshot& snapshot, std::vector<int> gpus,
                         const config::Settings& settings) {
    std::ranges::sort(gpus);
    Objections objections(snapshot.gpus.size());
    for (const int index : gpus) objections[index] = doubt_about(snapshot.gpus[index], snapshot, readiness, settings);
    for (const Finding& finding : judge(snapshot, gpus, checks_for(readiness), with_essential_checks(settings))) {
        for (const int index : finding.gpus) {
            std::optional<Finding>& worst = objections[index];
            const bool is_worst = !worst || finding.verdict > worst->verdict;
            if (is_worst && rules_out(finding, snapshot.gpus[index], readiness)) worst = finding;
        }
    }
    return objections;
}

const Finding* unfitness_of(const Gpu& gpu, const std::vector<Finding>& findings) {
    const CheckList deciding = checks_for(Readiness::fit);
    const Finding* worst = nullptr;
    for (const Finding& finding : findings) {
        const bool counts = std::ranges::count(finding.gpus, gpu.index) > 0 &&
                            std::ranges::count(deciding, finding.check, &Check::name) > 0;
        if (counts && rules_out(finding, gpu, Readiness::fit) && (worst == nullptr || finding.verdict > worst->verdict))
            worst = &finding;
    }
    return worst;
}

void add_availability(Snapshot& snapshot, const config::Settings& settings) {
    const bool judges_idleness = without(availability_needs, snapshot.needs) == Needs::nothing;
    const Objections not_idle = objections_to(Readiness::idle, snapshot,
                                              judges_idleness ? all_indexes(snapshot) : std::vector<int>(), settings);
    for (Gpu& gpu : snapshot.gpus) {
        const auto holds_it = [&](const Lease& lease) { return std::ranges::count(lease.gpus, gpu.index) > 0; };
        gpu.leased = snapshot.leases_missing ? Reading<bool>(*snapshot.leases_missing)
                                             : std::ranges::any_of(snapshot.leases, holds_it);
        gpu.process_count = count_compute_processes(snapshot, gpu, settings);
        if (!judges_idleness) continue;
        const auto& objection = not_idle[gpu.index];
        if (gpu.leased.value_or(false) || (objection && objection->verdict == Verdict::fail)) {
            gpu.idle = false;
        } else {
            const bool is_readable = gpu.state == GpuState::active || gpu.state == GpuState::asleep;
            // A user may be handed a desktop card on which a graphics client could be hidden, but it is not known idle.
            const bool is_all_in_sight = lists_all_that_matter(snapshot, gpu, config::checks_for(settings, gpu).memory);
            gpu.idle = objection || !is_readable || !is_all_in_sight ? why_use_is_unknown(gpu)
                                                                     : gpu.leased.map(std::logical_not<>());
        }
    }
}

bool compute_processes_known(const Snapshot& snapshot, const Gpu& gpu, const config::MemorySettings& idle) {
    return snapshot.compute_processes_complete || nvidia_memory_adds_up(gpu, idle);
}

} // namespace gpuward::checks
