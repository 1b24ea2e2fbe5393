#include <array>

#include "cli/command.hpp"
#include "cli/viewing.hpp"
#include "render/status_json.hpp"
#include "render/status_view.hpp"

namespace gpuward::cli {
namespace status_cli {
namespace {

constexpr std::array options{gpus_option};

constexpr auto examples = std::to_array<args::Example>({
    {"gpuward", "every GPU, and who holds it"},
    {"gpuward status --gpus hip:0", "only the GPU that PyTorch calls cuda:0 here"},
    {"gpuward status --json", "every reading, for scripts"},
});

Result<int> run(Context& context, const args::Arguments& arguments) {
    const SnapshotView view = [&](const Snapshot& snapshot, std::span<const int> gpus) {
        return context.json ? render::status_json(snapshot, gpus)
                            : render::status_view(snapshot, gpus, output_display(context));
    };
    const Needs needs = context.json ? all_gpu_needs | usual_process_needs | Needs::leases : render::status_view_needs;
    return sample_repeatedly(context, context.request(needs, arguments), {},
                             [&](Snapshot snapshot) { return show(context, arguments, std::move(snapshot), view); });
}

} // namespace
} // namespace status_cli

extern const Command status_command{
    {.name = "status",
     .summary = "show each GPU and who holds it (the default)",
     .description = "Under each GPU come its processes, largest first: PID, user, name, memory on that GPU, age, and "
                    "job, pod or container. Partitions are folded under their device.",
     .options = status_cli::options,
     .examples = status_cli::examples},
    status_cli::run};

} // namespace gpuward::cli
