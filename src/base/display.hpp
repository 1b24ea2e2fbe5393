#pragma once

#include <cstddef>

namespace gpuward {

/// How the output will be seen.
struct Display {
    std::size_t width = 80;
    bool color = false;
    bool unicode = false;
    bool terminal = false;

    const char* glyph(const char* fine, const char* ascii) const { return unicode ? fine : ascii; }
};

} // namespace gpuward
