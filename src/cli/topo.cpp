#include "cli/command.hpp"
#include "cli/viewing.hpp"
#include "render/node_views.hpp"

namespace gpuward::cli::topo_cli {

constexpr args::Option options[] = {gpus_option};

constexpr args::Example examples[] = {
    {"gpuward topo", "the links between all devices"},
    {"gpuward topo --gpus 0-3 --json", "each link among four GPUs, with its weight and bandwidth"},
};

Result<int> run(Context& context, const args::Arguments& arguments) {
    tell_if_simulated(context);
    return collect_and_show(context, arguments, Needs::topology, [&](const Snapshot& snapshot, auto gpus) {
        return context.json ? render::topology_json(snapshot, gpus)
                            : render::topology_view(snapshot, gpus, output_display(context));
    });
}

extern const Command definition{
    {.name = "topo",
     .summary = "show the links between GPUs, their hives, NUMA nodes and CPUs",
     .description = "The matrix has one row for each device; its partitions share the device's links.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::topo_cli
