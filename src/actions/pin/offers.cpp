#include "actions/pin/offers.hpp"

#include <algorithm>
#include <map>

#include "base/safe_text.hpp"
#include "checks/occupants.hpp"
#include "checks/readiness.hpp"

namespace gpuward::pin {
namespace {

std::optional<std::string> describe_objection(const Gpu& gpu, const std::optional<Finding>& finding) {
    if (!finding) return std::nullopt;
    const bool is_readable = gpu.state == GpuState::active || gpu.state == GpuState::asleep;
    if (!is_readable) return fmt::format("cannot be read ({}): {}", name_of(gpu.state), finding->message);
    if (finding->check == "processes" && finding->verdict == Verdict::fail) return std::string(in_use_objection);
    return printable(finding->message);
}

Result<std::uint64_t> free_memory_of(const Gpu& gpu, const Snapshot& snapshot, const config::Settings& settings) {
    // A partition's memory in use is the sum of its processes'.
    if (gpu.partition && !checks::compute_processes_known(snapshot, gpu, settings.checks.memory))
        return fail("processes cannot all be read");
    // A sleeping GPU is not asked what is in use, and could not sleep if anything ran on it.
    const auto free = gpu.state == GpuState::asleep ? gpu.memory_total_bytes : gpu.memory_free_bytes();
    if (!free) return fail("free memory cannot be read ({})", name_of(free.reason()));
    return *free;
}

} // namespace

Offers assess(const Snapshot& snapshot, const config::Settings& settings, bool is_survey) {
    using checks::Readiness;
    const Gpus all = all_indexes(snapshot);
    const auto not_working = objections_to(Readiness::working, snapshot, all, settings);
    const auto unfit = is_survey ? objections_to(Readiness::fit, snapshot, all, settings) : not_working;
    Offers offers(all.size());
    std::map<std::string, int> models;
    for (const Gpu& gpu : snapshot.gpus) {
        Offer& offer = offers[gpu.index];
        offer.not_working = describe_objection(gpu, not_working[gpu.index]);
        offer.unfit = describe_objection(gpu, unfit[gpu.index]);
        offer.model = models.emplace(model_of(gpu), gpu.index).first->second;
        const auto first =
            std::ranges::find_if(snapshot.gpus, [&](const Gpu& each) { return share_memory(each, gpu); });
        offer.pool = first == snapshot.gpus.end() ? gpu.index : first->index;
    }
    if (is_survey) assess_use(offers, snapshot, settings);
    return offers;
}

void assess_use(Offers& offers, const Snapshot& snapshot, const config::Settings& settings) {
    const auto not_idle = objections_to(checks::Readiness::idle, snapshot, all_indexes(snapshot), settings);
    for (const Gpu& gpu : snapshot.gpus) {
        Offer& offer = offers[gpu.index];
        offer.not_idle = describe_objection(gpu, not_idle[gpu.index]);
        offer.is_use_hidden = not_idle[gpu.index] && not_idle[gpu.index]->verdict == Verdict::unknown;
        offer.has_leak = checks::unowned_memory(gpu, config::checks_for(settings, gpu).memory).has_value();
        offer.is_second_choice = gpu.shares_system_memory || offer.has_leak;
        offer.capacity = capacity_of(gpu).value_or(0);
        offer.room = free_memory_of(gpu, snapshot, settings);
    }
}

const std::optional<std::string>& fault_for(const Want& want, const Offer& offer) {
    return want.count ? offer.unfit : offer.not_working;
}

Bar bar_to(const Want& want, const Offer& offer) {
    if (!want.share && !offer.leases.empty()) return Bar::leased;
    if (fault_for(want, offer)) return Bar::fault;
    if (want.min_free_bytes) {
        if (!offer.room || *offer.room < *want.min_free_bytes) return Bar::memory;
    } else if (want.count && !want.share && offer.not_idle) {
        return Bar::in_use;
    }
    if (offer.kept_for && !(want.share && offer.is_promised_to_waiter)) return Bar::kept;
    return offer.is_being_leased ? Bar::being_leased : Bar::none;
}

Gpus usable_gpus(const Want& want, const Offers& offers) {
    Gpus usable;
    std::map<int, std::uint64_t> asked_of_pool;
    for (const int gpu : want.candidates) {
        const Offer& offer = offers[gpu];
        if (bar_to(want, offer) != Bar::none) continue;
        asked_of_pool[offer.pool] += want.min_free_bytes.value_or(0);
        if (asked_of_pool[offer.pool] <= offer.room.value_or(0)) usable.push_back(gpu);
    }
    return usable;
}

} // namespace gpuward::pin
