#pragma once

#include "actions/pin/offers.hpp"

// Waiters are served in order of arrival, and the GPUs that one needs are kept for it as they come free. Nothing is
// kept for a waiter while it needs a GPU from a long-lived holder, so others may go first. A holder is long-lived once
// it has been there for over a minute, and for over half as long as the waiter has waited.
//
// So a notebook that never ends idles no other GPU. And once a waiter has waited twice as long as any job lasts, no
// holder is long-lived to it, and it starts within one more job's time.
namespace gpuward::pin {

constexpr Seconds least_long_life{60};

struct Turn {
    enum class Kind : std::uint8_t {
        starts,     // on `gpus`
        keeps,      // `gpus` from those behind it
        stands_back // for a long-lived holder
    };

    Kind kind = Kind::stands_back;
    Gpus gpus{};
};

/// `offers` are what the waiters ahead have left.
Turn plan_turn(const Want& want, Seconds waited, const Snapshot& snapshot, const Offers& offers);
/// Leaves the offers for those behind. Places count from 1.
void apply_turn(const Turn& turn, const Want& want, std::size_t place, Offers& offers);

} // namespace gpuward::pin
