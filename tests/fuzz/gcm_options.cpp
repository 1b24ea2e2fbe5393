#include "base/text.hpp"
#include "compat/gcm/sink.hpp"
#include "compat/gcm/subcommand.hpp"
#include "compat/nvidia_smi/link.hpp"
#include "sim/kinds.hpp"
#include "sim/layout.hpp"
#include "sources/collector.hpp"

namespace gpuward::fuzz {
namespace {

void answer_as_nvidia_smi(std::span<const std::string> words) {
    using namespace nvidia_smi;
    static const Snapshot snapshot =
        *sources::Collector(sim::origin_of(*sim::make_node("nvidia-mig")), sources::Isolation::threads)
             .collect({usual_gpu_needs | usual_process_needs, Seconds(60)});
    const auto line = as_own_command(words, {});
    if (!line) return;
    const args::Spec spec{.name = "nvidia-smi", .operands = args::Operands::words, .options = link_options};
    const auto arguments = args::parse(spec, {}, std::span(*line).subspan(1));
    if (!arguments || !confirm_one_request(*arguments)) return;
    const auto rows = chosen_rows(snapshot, arguments->text("id"));
    for (const QuerySubject& subject : subjects_in(*arguments)) {
        const auto query = NvidiaQuery::parse(subject, arguments->list(subject.option), arguments->list("format"));
        if (query && rows) static_cast<void>(query->heading() + query->lines(*rows));
    }
}

} // namespace

/// A command line, one word to a line, as GCM's and as nvidia-smi's.
void fuzz_gcm_options(std::string_view input) {
    const auto lines = split(input, '\n');
    const std::vector<std::string> words(lines.begin(), lines.end());
    (void)gcm::parse_sink_options(words);
    (void)gcm::Values::read(gcm::collective_check_parameters("check-nccl"), {}, words, nullptr);
    answer_as_nvidia_smi(words);
}

} // namespace gpuward::fuzz
