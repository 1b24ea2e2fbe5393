#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actions/pin/demand.hpp"

// What each GPU has to offer a run, and the one rule for whether that will do.
namespace gpuward::pin {

/// One lease on one GPU.
struct Tenant {
    std::size_t holder = 0; // its position among the holders that were read
    bool is_shared = false;
    Seconds age{0};
    std::uint64_t promised_bytes = 0;
    std::uint64_t bytes = 0; // what it uses or was promised, whichever is more
};

/// All that is on a GPU without a lease.
struct Outsiders {
    bool are_there = false;
    std::uint64_t bytes = 0;
    Seconds age{0};
};

struct Offer {
    // Why it is not ready in each sense of checks::Readiness.
    std::optional<std::string> not_working, unfit, not_idle;
    Seconds unfit_for{0};
    bool is_use_hidden = false; // so that it can never be found idle from here
    bool has_leak = false;
    bool is_second_choice = false; // an integrated GPU, or one that would fail a disabled memory check
    int model = 0;                 // equal for GPUs that can stand in for each other
    int pool = 0;                  // the first GPU with the same memory

    std::uint64_t capacity = 0;
    Result<std::uint64_t> room = 0;       // memory that is free and promised to nobody
    std::vector<Tenant> leases;           // without those within which the caller runs
    std::optional<std::uint64_t> ceiling; // the promise of a shared lease within which the caller runs
    Outsiders outsiders;
    bool is_being_leased = false;
    std::optional<std::size_t> kept_for; // the place of a waiter, from 1
    bool is_promised_to_waiter = false;  // it is to be shared with one that is about to start
};

/// For each GPU by index.
using Offers = std::vector<Offer>;

constexpr std::string_view in_use_objection = "in use";

/// From the snapshot alone, and so without leases. Where it is no survey, it says only which GPUs are working.
Offers assess(const Snapshot& snapshot, const config::Settings& settings, bool is_survey);
/// From a later snapshot that has only what idleness and free memory depend on.
void assess_use(Offers& offers, const Snapshot& snapshot, const config::Settings& settings);

/// What keeps a run from a GPU just now.
enum class Bar : std::uint8_t { none, leased, fault, in_use, memory, kept, being_leased };

Bar bar_to(const Want& want, const Offer& offer);
/// The check's objection that counts for this run, if any.
const std::optional<std::string>& fault_for(const Want& want, const Offer& offer);
/// The candidates with no bar, in their order. Where several have one memory, only as many as it has room for.
Gpus usable_gpus(const Want& want, const Offers& offers);

} // namespace gpuward::pin
