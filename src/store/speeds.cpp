#include "store/speeds.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "base/lists.hpp"
#include "store/documents.hpp"
#include "store/fault_memory.hpp"

namespace gpuward::store {
namespace {

constexpr std::size_t speeds_on_a_page = 5;
/// A node of 64 partitions fills about 600.
constexpr std::size_t most_speed_pages = 2000;

std::string speeds_document(const Snapshot& snapshot) {
    return "speeds beside " + memory_document(snapshot);
}

} // namespace

std::optional<double> SpeedBook::usual(const SpeedKey& key) const {
    const auto page = std::ranges::find(pages, key, &Page::key);
    return page == pages.end() || page->speeds.empty() ? std::nullopt : std::optional(upper_median(page->speeds));
}

void SpeedBook::add(const SpeedKey& key, double speed) {
    auto page = std::ranges::find(pages, key, &Page::key);
    if (page == pages.end()) page = pages.insert(page, {key, {}});
    page->speeds.push_back(speed);
    if (page->speeds.size() > speeds_on_a_page) page->speeds.erase(page->speeds.begin());
    std::rotate(page, page + 1, pages.end());
    if (pages.size() > most_speed_pages) pages.erase(pages.begin());
}

SpeedBook load_speeds(Database& database, const Snapshot& snapshot) {
    const auto parsed = parse_json(get_document(database, speeds_document(snapshot)).value_or("{}"));
    if (!parsed) {
        database.report_damage("its record of speeds cannot be read: " + parsed.error().message);
        return {};
    }
    return {mapped((*parsed)["pages"].items, [](const Json& page) {
        return SpeedBook::Page{
            {static_cast<int>(page["board"].whole_number().value_or(0)), page["check"].text, page["conditions"].text},
            mapped(page["speeds"].items, [](const Json& speed) { return speed.number().value_or(0); })};
    })};
}

void save_speeds(Database& database, const Snapshot& snapshot, const SpeedBook& book) {
    JsonWriter json;
    json.begin_object().member("version", 1).key("pages").begin_array();
    for (const auto& [key, speeds] : book.pages) {
        json.begin_object().member("board", key.board).member("check", key.check).member("conditions", key.conditions);
        json.member("speeds", speeds).end_object();
    }
    put_document(database, speeds_document(snapshot), json.end_array().end_object().finish());
}

} // namespace gpuward::store
