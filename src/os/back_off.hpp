#pragma once

#include "base/units.hpp"

namespace gpuward::os {

/// The pauses between looks at something that may change. Each is twice the last, up to `longest_pause`.
struct BackOff {
    Seconds pause;
    Seconds longest_pause = pause;
    Deadline deadline = Deadline::max();
    bool jitters = false;

    /// Sleeps until the next look, and never past the deadline. False, at once, where that has passed.
    bool wait();
};

/// A time in the second half of `pause`, so that those who collided, or a fleet's retries, do not come back together.
Seconds with_jitter(Seconds pause);

} // namespace gpuward::os
