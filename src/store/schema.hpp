#pragma once

#include "store/database.hpp"

namespace gpuward::store {

/// Makes the tables in an empty database.
void create_schema(Database& database);

/// Within a transaction: fails on a file that is not ours or is of a later version, and brings an earlier one up to
/// date. That takes a connection that may write.
Result<> migrate(Database& database, const std::string& path);

} // namespace gpuward::store
