#include "os/back_off.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

namespace gpuward::os {

bool BackOff::wait() {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_until(std::min(deadline, deadline_after(jitters ? with_jitter(pause) : pause)));
    pause = std::min(2 * pause, longest_pause);
    return true;
}

Seconds with_jitter(Seconds pause) {
    // The clock's last digits are random enough.
    const auto noise = (Clock::now().time_since_epoch().count() / 1000 + ::getpid()) % 1000;
    return pause * (0.5 + static_cast<double>(noise) / 2000);
}

} // namespace gpuward::os
