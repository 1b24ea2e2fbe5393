#pragma once

#include "config/settings.hpp"
#include "store/database.hpp"

namespace gpuward::store {

/// Drops what is older than the settings allow, and more where the store has outgrown its cap. It does a bounded piece
/// of that work, and nothing at all for ten minutes after it has finished. `uptime` is by a clock that cannot be set.
void tidy(Database& database, const config::HistorySettings& settings, WallTime now, Seconds uptime);
void tidy(Database& database, const config::HistorySettings& settings);

/// For a new store. Otherwise the first `tidy` would have to believe whatever the clock then said.
void start_counting_ages(Database& database);

/// Where the clock was set since the last call, moves the start of each allocation that a prolog opened by as much, so
/// that the epilog finds how long it really lasted. Those of an earlier boot must have been closed.
void follow_the_clock(Database& database);

} // namespace gpuward::store
