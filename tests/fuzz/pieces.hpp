#pragma once

#include <string_view>

#include "base/text.hpp"

namespace gpuward::fuzz {

/// For a target that reads several files or values at once. Its input is pieces with "~" between them, and the first
/// line of a piece names the place for the rest.
template <class Put>
void for_each_piece(std::string_view input, Put put) {
    constexpr int most_pieces = 16;
    for (int count = 0; count < most_pieces && !input.empty(); ++count) {
        std::string_view piece = take_until(input, '~');
        const std::string_view place = take_until(piece, '\n');
        put(place, piece);
    }
}

} // namespace gpuward::fuzz
