#pragma once

#include <string_view>

namespace gpuward::os {

/// For a command that must go on while nobody reads its standard error. From now on a thread writes what is given to
/// `print_error` and `tell`. They wait a moment for it, unless it is already behind, and drop what it has no room for.
void queue_errors();

/// False where this process writes its errors itself.
bool add_to_error_queue(std::string_view text);

} // namespace gpuward::os
