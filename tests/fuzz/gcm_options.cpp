#include "base/text.hpp"
#include "compat/gcm/sink.hpp"
#include "compat/gcm/subcommand.hpp"

namespace gpuward::fuzz {

/// A command line, one word to a line, and the sink options in it.
void fuzz_gcm_options(std::string_view input) {
    const auto lines = split(input, '\n');
    const std::vector<std::string> words(lines.begin(), lines.end());
    (void)gcm::parse_sink_options(words);
    (void)gcm::Values::read(gcm::collective_check_parameters("check-nccl"), {}, words, nullptr);
}

} // namespace gpuward::fuzz
