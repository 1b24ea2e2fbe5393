#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "base/json_writer.hpp"

namespace gpuward::render {

/// A JSON object that ends with `missing`: the reason for each of its readings that is null.
/// Members that cannot be missing go straight to the writer. Names must last until `end`.
class JsonRecord {
public:
    explicit JsonRecord(JsonWriter& json) : json_(json) { json_.begin_object(); }

    template <class T>
    void add(std::string_view name, const Reading<T>& reading) {
        if (!reading) return add_missing(name, reading.reason());
        json_.member(name, *reading);
    }

    void add_missing(std::string_view name, Missing reason) {
        json_.key(name).null();
        missing_.emplace_back(name, reason);
    }

    void end() {
        json_.key("missing").begin_object();
        for (const auto& [name, reason] : missing_) json_.member(name, name_of(reason));
        json_.end_object().end_object();
    }

private:
    JsonWriter& json_;
    std::vector<std::pair<std::string_view, Missing>> missing_;
};

} // namespace gpuward::render
