#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "store/database.hpp"

// What the boards have done in earlier self-tests. It is a document of its own, so that no check has to read it.
namespace gpuward::store {

struct SpeedKey {
    int board = 0;
    std::string check;
    std::string conditions; // equal for results that should be equally fast

    bool operator==(const SpeedKey&) const = default;
};

struct SpeedBook {
    struct Page {
        SpeedKey key;
        std::vector<double> speeds; // the last few
    };

    std::vector<Page> pages; // the one that was added to last comes last

    std::optional<double> usual(const SpeedKey& key) const;
    void add(const SpeedKey& key, double speed);
};

/// Empty where there is none.
SpeedBook load_speeds(Database& database, const Snapshot& snapshot);
void save_speeds(Database& database, const Snapshot& snapshot, const SpeedBook& book);

} // namespace gpuward::store
