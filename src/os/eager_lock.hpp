#pragma once

#include <mutex>

#include "base/units.hpp"

namespace gpuward::os {

/// For a mutex that is held for microseconds: trying again for that long costs less than sleeping and being woken.
inline std::unique_lock<std::mutex> lock_eagerly(std::mutex& mutex) {
    constexpr std::chrono::microseconds patience{40};
    std::unique_lock lock(mutex, std::try_to_lock);
    if (lock) return lock;
    for (const auto end = Clock::now() + patience; Clock::now() < end;) {
        if (lock.try_lock()) return lock;
    }
    lock.lock();
    return lock;
}

} // namespace gpuward::os
