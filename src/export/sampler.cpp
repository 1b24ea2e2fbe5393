#include "export/sampler.hpp"

#include <algorithm>

#include "model/gpu_fields.hpp"

namespace gpuward::exporter {
namespace {

constexpr Seconds process_identities_last{60};

bool is_silent(const Gpu& gpu) {
    return gpu.state == GpuState::unresponsive || gpu.state == GpuState::resetting;
}

bool is_same_gpu(const Gpu& before, const Gpu& now) {
    return before.uuid == now.uuid && before.kfd_gpu_id == now.kfd_gpu_id && before.render_minor == now.render_minor;
}

/// A reset that fell between two samples shows as an energy counter that started again.
bool ran_undisturbed(const Gpu& before, const Gpu& now) {
    const bool restarted = before.energy_j && now.energy_j && *now.energy_j < *before.energy_j;
    return is_same_gpu(before, now) && before.state == now.state && !restarted;
}

} // namespace

Result<Snapshot> Sampler::take(const Plan& plan) {
    if (!remembered_ || Clock::now() - slow_time_ >= plan.slow_interval) {
        may_catch_up_ = true;
        return read_everything(plan);
    }
    const Needs quick_needs = without(plan.needs, slow_needs);
    auto quick = read(plan, quick_needs);
    if (!quick) return quick;
    quick->needs = plan.needs;
    if (carry_over(*quick, without(plan.needs, quick_needs)) || !may_catch_up_) return quick;

    // A GPU that stalls only on the slow readings would otherwise be stalled again each time it came back.
    auto full = read_everything(plan);
    may_catch_up_ =
        full && std::ranges::count_if(full->gpus, is_silent) <= std::ranges::count_if(quick->gpus, is_silent);
    return full ? full : quick;
}

Result<Snapshot> Sampler::read(const Plan& plan, Needs needs) {
    return collector_.collect(
        {.needs = needs, .timeout = plan.timeout, .cache_lifetime = process_identities_last, .single_thread = true});
}

Result<Snapshot> Sampler::read_everything(const Plan& plan) {
    const Clock::time_point began = Clock::now();
    auto snapshot = read(plan, plan.needs);
    if (!snapshot) return snapshot;
    Remembered fresh{.gpus = {}, .unclaimed = snapshot->unclaimed};
    for (Gpu& gpu : snapshot->gpus) {
        if (remembered_ && is_silent(gpu) && !gpu.name) {
            const auto before = remembered_->gpus.find(gpu.id());
            if (before != remembered_->gpus.end()) gpu.name = before->second.name;
        }
        fresh.gpus.emplace(gpu.id(), gpu);
    }
    remembered_ = std::move(fresh);
    slow_time_ = began;
    return snapshot;
}

bool Sampler::carry_over(Snapshot& snapshot, Needs groups) {
    snapshot.unclaimed = remembered_->unclaimed;
    bool complete = snapshot.gpus.size() == remembered_->gpus.size();
    for (Gpu& gpu : snapshot.gpus) {
        const auto found = remembered_->gpus.find(gpu.id());
        Gpu* before = found == remembered_->gpus.end() ? nullptr : &found->second;
        if (before != nullptr && !is_silent(gpu) && ran_undisturbed(*before, gpu)) {
            copy_readings(*before, gpu, groups);
            before->energy_j = gpu.energy_j;
            continue;
        }
        mark_unread(gpu, groups, gpu.state == GpuState::resetting ? Missing::resetting : Missing::timeout);
        complete = complete && is_silent(gpu);
        if (before == nullptr) continue;
        before->state = GpuState::unresponsive; // so that nothing of it is carried over again
        if (is_silent(gpu) && before->name) gpu.name = before->name;
    }
    return complete;
}

} // namespace gpuward::exporter
