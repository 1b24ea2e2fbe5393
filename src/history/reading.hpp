#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/history_report.hpp"
#include "sources/origin.hpp"
#include "store/database.hpp"

// What `history` and `job` share.
namespace gpuward::history {

/// How long to wait for an answer from the store. Totals over years take seconds.
constexpr Seconds time_to_answer(Seconds read_timeout) {
    return 6 * read_timeout;
}

struct OpenHistory {
    store::Database& database;
    WallTime now;
    bool is_simulated_week = false;
};

/// Reads the node's store, or the caller's own where only that has samples. Where there is none, `read` gets an empty
/// one, or the simulated week under `demo`.
Result<> with_history(const sources::Origin& origin, const std::function<Result<>(const OpenHistory&)>& read);

/// Brings what a running monitor or job still has open up to `now`, and ends what a dead monitor left open.
void bring_up_to_date(Stretch& stretch, const std::vector<Recording>& recordings, WallTime now);

/// Gaps with the same start and end are one, with all their GPUs.
std::vector<Gap> gaps_in(const std::vector<Recording>& recordings, const std::vector<std::string>& ids, WallTime since,
                         WallTime until, WallTime now);

/// One for each set of the stretch's GPUs that came and went together, of those holds that `counts`.
std::vector<Tenancy> tenancies_of(const Stretch& stretch, const std::function<bool(const GpuHold&)>& counts);

/// How long two spans of time have in common.
Seconds overlap(WallTime start, WallTime end, WallTime other_start, WallTime other_end);

/// "41207" for "41207.0".
std::string job_of_step(std::string_view typed);

} // namespace gpuward::history
