#include "actions/pin/queue_rule.hpp"

#include <algorithm>
#include <map>

#include "actions/pin/choice.hpp"

namespace gpuward::pin {
namespace {

/// Whether it would do once all that is younger than `long_life` has left.
bool is_within_reach(const Want& want, const Offer& offer, Seconds long_life) {
    if (fault_for(want, offer) && offer.unfit_for > long_life) return false;
    const bool outsiders_stay = offer.outsiders.age > long_life;
    std::uint64_t staying_bytes = outsiders_stay ? offer.outsiders.bytes : 0;
    for (const Tenant& lease : offer.leases) {
        if (lease.age <= long_life) continue;
        if (!want.share) return false;
        staying_bytes += lease.bytes;
    }
    if (want.min_free_bytes) return staying_bytes + *want.min_free_bytes <= offer.capacity;
    const bool wants_idle = want.count && !want.share;
    return !wants_idle || !offer.outsiders.are_there || !outsiders_stay;
}

} // namespace

Turn plan_turn(const Want& want, Seconds waited, const Snapshot& snapshot, const Offers& offers) {
    if (auto chosen = choose(want, snapshot, offers)) return {Turn::Kind::starts, std::move(*chosen)};

    const Seconds long_life = std::max(least_long_life, waited / 2);
    std::map<int, Gpus> by_model;
    for (const int gpu : want.candidates) {
        if (is_within_reach(want, offers[gpu], long_life)) by_model[want.count ? offers[gpu].model : 0].push_back(gpu);
    }
    const auto is_ready = [&](int gpu) { return bar_to(want, offers[gpu]) == Bar::none; };
    Gpus* best = nullptr;
    for (auto& [model, gpus] : by_model) {
        if (gpus.size() < want.needed()) continue;
        if (!best || std::ranges::count_if(gpus, is_ready) > std::ranges::count_if(*best, is_ready)) best = &gpus;
    }
    if (!best) return {};

    // Those nearest to being ready are kept. They get no new work, so they only come nearer.
    std::erase_if(*best, [&](int gpu) { return offers[gpu].kept_for && !offers[gpu].is_promised_to_waiter; });
    std::ranges::sort(*best, {}, [&](int gpu) {
        const Offer& offer = offers[gpu];
        const std::uint64_t room = want.min_free_bytes ? offer.room.value_or(0) : 0;
        return std::tuple(!is_ready(gpu), UINT64_MAX - room, offer.leases.size(), gpu);
    });
    best->resize(std::min(best->size(), want.needed()));
    return {Turn::Kind::keeps, std::move(*best)};
}

void apply_turn(const Turn& turn, const Want& want, std::size_t place, Offers& offers) {
    const bool starts_to_share = turn.kind == Turn::Kind::starts && want.share;
    for (const int gpu : turn.gpus) {
        offers[gpu].kept_for = place;
        offers[gpu].is_promised_to_waiter = starts_to_share;
        if (turn.kind != Turn::Kind::starts) continue;
        for (Offer& offer : offers) {
            if (offer.pool == offers[gpu].pool && offer.room)
                *offer.room -= std::min(*offer.room, want.min_free_bytes.value_or(0));
        }
    }
}

} // namespace gpuward::pin
