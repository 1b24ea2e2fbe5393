#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/stretch.hpp"
#include "store/database.hpp"

// Which job records each of the monitor's sinks has yet to get.
namespace gpuward::store {

struct OwedRecord {
    std::string sink;
    Stretch stretch;
    bool may_have_arrived = false; // an earlier monitor may have sent it, and died before it could say so
};

std::vector<std::string> sinks_of(Database& database);
/// Records are owed to these from now on. What is owed to a sink that is left out waits for it to come back.
void set_sinks(Database& database, const std::vector<std::string>& sinks);
void owe_record(Database& database, std::int64_t stretch);
void settle_record(Database& database, const std::string& sink, std::int64_t stretch);
/// For a monitor that takes over from another.
void doubt_owed_records(Database& database);
/// The oldest few hundred.
std::vector<OwedRecord> owed_records(Database& database, const std::string& sink);

} // namespace gpuward::store
