#include "store/deliveries.hpp"

#include "store/documents.hpp"
#include "store/stretches.hpp"

namespace gpuward::store {

std::vector<std::string> sinks_of(Database& database) {
    return lines_of(get_document(database, "sinks").value_or(""));
}

void set_sinks(Database& database, const std::vector<std::string>& sinks) {
    put_document(database, "sinks", joined_lines(sinks));
}

void owe_record(Database& database, std::int64_t stretch) {
    for (const std::string& sink : sinks_of(database))
        database.run("INSERT OR IGNORE INTO owed VALUES(?, ?, 0)", sink, stretch);
}

void settle_record(Database& database, const std::string& sink, std::int64_t stretch) {
    database.run("DELETE FROM owed WHERE sink = ? AND stretch = ?", sink, stretch);
}

void doubt_owed_records(Database& database) {
    database.run("UPDATE owed SET may_have_arrived = 1 WHERE NOT may_have_arrived");
}

std::vector<OwedRecord> owed_records(Database& database, const std::string& sink) {
    std::vector<OwedRecord> owed;
    std::int64_t id = 0;
    bool may_have_arrived = false;
    for (Rows rows = database.query("SELECT stretch, may_have_arrived FROM owed WHERE sink = ? LIMIT 500", sink);
         rows.next(id, may_have_arrived);) {
        if (auto stretch = closed_stretch(database, id)) owed.push_back({sink, std::move(*stretch), may_have_arrived});
    }
    return owed;
}

} // namespace gpuward::store
