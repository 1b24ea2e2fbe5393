#pragma once

#include <cstdint>

namespace gpuward::os {

enum class TaskKind : std::uint8_t {
    working, // keeps a core busy, so more threads than cores gain nothing
    waiting, // may spend its time waiting for firmware or a server, so these go first and run side by side
};

} // namespace gpuward::os
