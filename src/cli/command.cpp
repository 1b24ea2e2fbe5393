#include "cli/command.hpp"

#include "base/text.hpp"

namespace gpuward::cli {

Result<std::string> selectors_of(const args::Arguments& arguments) {
    if (arguments.has("gpus") && arguments.list("gpus").empty()) return fail_usage("--gpus was given an empty list");
    return join(arguments.all("gpus"), ",");
}

} // namespace gpuward::cli
