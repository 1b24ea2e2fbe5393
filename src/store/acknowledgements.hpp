#pragma once

#include <string>
#include <string_view>

#include "model/snapshot.hpp"
#include "store/database.hpp"

// What `check --ack` recorded, as a document of the store. A copy stays beside it in acknowledged.json, so that a
// damaged store does not bring back faults that were dealt with.
namespace gpuward::store {

constexpr const char* acknowledged_document = "acknowledged";

std::string acknowledged_json(const Acknowledged& state);
Result<Acknowledged> parse_acknowledged(std::string_view text);

/// Empty where nothing was acknowledged. `database` is null where there is no store.
Result<Acknowledged> load_acknowledged(Database* database, const std::string& folder);
void save_acknowledged(Database& database, const std::string& folder, const Acknowledged& state);

/// An acknowledged count no longer holds once its counter is seen to have restarted. Returns whether any was dropped.
bool drop_restarted_counters(Acknowledged& acknowledged, const Snapshot& snapshot);

} // namespace gpuward::store
