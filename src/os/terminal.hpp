#pragma once

#include "base/display.hpp"

namespace gpuward::os {

/// The terminal's width, else COLUMNS, else 80; Unicode on a terminal whose locale is UTF-8.
Display display_of(int fd, bool color);

} // namespace gpuward::os
