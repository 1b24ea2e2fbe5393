#pragma once

#include <rapidcheck.h>

namespace gpuward::timeline {

/// Draws a number in a property. Both ends are included.
inline int any_within(int least, int most) {
    return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

} // namespace gpuward::timeline
