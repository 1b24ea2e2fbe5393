#include "cli/command.hpp"
#include "cli/viewing.hpp"
#include "render/node_views.hpp"

namespace gpuward::cli::ids_cli {

constexpr args::Option options[] = {gpus_option};

constexpr args::Example examples[] = {
    {"gpuward ids", "every numbering of every GPU"},
    {"gpuward ids --gpus hip:2", "which card PyTorch's cuda:2 is"},
};

Result<int> run(Context& context, const args::Arguments& arguments) {
    tell_if_simulated(context);
    return collect_and_show(context, arguments, render::ids_needs, [&](const Snapshot& snapshot, auto gpus) {
        return context.json ? render::ids_json(snapshot, gpus)
                            : render::ids_view(snapshot, gpus, output_display(context));
    });
}

extern const Command definition{
    {.name = "ids",
     .summary = "show every numbering of each GPU side by side",
     .description = "GPU is gpuward's index, and SMI that of the vendor's tool. HIP and CUDA are the runtimes' numbers "
                    "under your environment, with - for a GPU that they would not see. NODE and GUID are the KFD "
                    "topology's node and gpu_id. Only ID stays the same when a GPU leaves the bus.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::ids_cli
