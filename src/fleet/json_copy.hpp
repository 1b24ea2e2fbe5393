#pragma once

#include "base/json.hpp"
#include "base/json_writer.hpp"

namespace gpuward::fleet {

/// Writes another host's value anew, so that none of its bytes reach our output unchecked.
inline void write_copy(JsonWriter& json, const Json& value) {
    switch (value.kind) {
    case Json::Kind::null: json.null(); break;
    case Json::Kind::boolean:
    case Json::Kind::number: json.raw(value.text); break;
    case Json::Kind::string: json.value(std::string_view(value.text)); break;
    case Json::Kind::array:
        json.begin_array();
        for (const Json& item : value.items) write_copy(json, item);
        json.end_array();
        break;
    case Json::Kind::object:
        json.begin_object();
        for (const Json& member : value.items) write_copy(json.key(member.key), member);
        json.end_object();
        break;
    }
}

inline std::optional<int> gpu_index_in(const Json& value) {
    const auto number = value.whole_number();
    return number && *number <= UINT16_MAX ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

} // namespace gpuward::fleet
