#include <algorithm>

#include "base/json_writer.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/viewing.hpp"
#include "os/files.hpp"
#include "render/table.hpp"
#include "sim/faults.hpp"
#include "sim/kinds.hpp"
#include "sim/layout.hpp"
#include "sim/week.hpp"
#include "sim/workloads.hpp"
#include "store/store.hpp"

namespace gpuward::cli::demo_cli {

constexpr Seconds wait_for_hung_gpu{1};
constexpr std::size_t most_gpu_records = 500'000; // processes times GPUs: about 1 GiB of simulated files

constexpr args::Option options[] = {
    {"node", 0, "KIND", "which node to simulate (default mi210); --list shows them"},
    {"driver", 0, "KIND", "which amdgpu it runs: linux-6.12, packaged or newest"},
    {"fault", 0, "KIND", "something wrong with it; may be repeated"},
    {"processes", 0, "N", "this many GPU processes in place of the node's usual work"},
    {"bystanders", 0, "M", "this many more processes that use no GPU"},
    {"write", 0, "DIR", "leave the node's files in a new folder, for --root"},
    {"with-history", 0, "", "with --write, also leave the simulated week there, for history and job"},
    {"list", 0, "", "list the nodes, the drivers, and the faults with the GPU that each strikes"},
    gpus_option,
};

constexpr args::Example examples[] = {
    {"gpuward demo", "eight busy GPUs and who is on them"},
    {"gpuward demo --node mi300x-cpx top", "64 partitions, live"},
    {"gpuward demo --fault ecc check", "see a check fail"},
    {"gpuward demo job 41207", "why a job of the simulated week died"},
    {"gpuward demo --write node", "then try: gpuward --root node ps"},
};

/// The index that the GPU has while the node is healthy.
std::optional<std::ptrdiff_t> struck_gpu(const sim::Fault& fault, const sim::SimNode& node) {
    const auto place = sim::place_of(fault, node);
    if (!place) return std::nullopt;
    const std::vector<sim::Place> places = sim::places_of(node);
    return std::ranges::find(places, *place) - places.begin();
}

std::string list_as_json(const sim::SimNode& node) {
    JsonWriter json;
    json.begin_object().member("schema", 1).key("nodes").begin_array();
    for (const sim::NodePreset& kind : sim::node_kinds()) {
        json.begin_object().member("name", kind.name).member("summary", kind.summary).end_object();
    }
    json.end_array().key("drivers").begin_array();
    for (const sim::DriverPreset& kind : sim::driver_kinds()) {
        if (!sim::supports(kind.driver, node)) continue;
        json.begin_object().member("name", kind.name).member("summary", kind.summary);
        json.member("in_use", kind.driver == node.driver).end_object();
    }
    json.end_array().key("faults").begin_array();
    for (const sim::Fault& fault : sim::faults()) {
        const auto place = sim::place_of(fault, node);
        json.begin_object().member("name", fault.name).member("summary", fault.summary);
        json.member("gpu", struck_gpu(fault, node));
        json.member("pci", place ? std::optional(node.devices[place->device].pci.text()) : std::nullopt).end_object();
    }
    return json.end_array().end_object().finish();
}

std::string list_as_tables(const sim::SimNode& node, const Display& display) {
    render::Table kinds({{"NODE"}, {"WHAT IT IS"}});
    for (const sim::NodePreset& kind : sim::node_kinds()) {
        kinds.add_row({std::string(kind.name), std::string(kind.summary)});
    }
    render::Table drivers({{"DRIVER"}, {"WHAT IT IS"}});
    for (const sim::DriverPreset& kind : sim::driver_kinds()) {
        if (!sim::supports(kind.driver, node)) continue;
        drivers.add_row({std::string(kind.name),
                         fmt::format("{}{}", kind.summary, kind.driver == node.driver ? " (this node's)" : "")});
    }
    render::Table faults({{"FAULT"}, {"GPU", true}, {"WHAT IS WRONG WITH IT"}});
    for (const sim::Fault& fault : sim::faults()) {
        const auto gpu = struck_gpu(fault, node);
        faults.add_row({std::string(fault.name), gpu ? std::to_string(*gpu) : "-",
                        gpu ? render::Cell(std::string(fault.summary))
                            : render::Cell(fmt::format("needs {}", fault.requirement.wording), render::Tone::dim)});
    }
    return kinds.text(display) + '\n' + drivers.text(display) + '\n' + faults.text(display);
}

/// A self-test refuses GPUs that are in use, so it is shown on a node without its usual work.
bool asks_for_selftest(const args::Arguments& arguments) {
    const std::vector<std::string>& words = arguments.operands;
    const auto is_its_option = [](const std::string& word) {
        return word.starts_with("--after-selftest") || word == "--selftest";
    };
    return !words.empty() && (words.front() == "selftest" || std::ranges::any_of(words, is_its_option));
}

Result<> populate(sim::SimNode& node, const args::Arguments& arguments) {
    const auto most = static_cast<std::int64_t>(most_gpu_records / std::max<std::size_t>(8, places_of(node).size()));
    const auto processes = arguments.integer("processes", 0, most);
    if (!processes) return pass_on(processes);
    const auto bystanders = arguments.integer("bystanders", 0, 100'000);
    if (!bystanders) return pass_on(bystanders);
    if (*processes || asks_for_selftest(arguments)) sim::replace_work(node, static_cast<int>(processes->value_or(0)));
    if (auto applied = sim::apply_faults(node, arguments.list("fault")); !applied) return applied;
    sim::add_bystanders(node, static_cast<int>(bystanders->value_or(0)));
    return {};
}

/// `gpuward --gpus 1` needs no command's name, and so neither does `gpuward demo --gpus 1`.
std::vector<std::string> command_of(const args::Arguments& arguments) {
    std::vector<std::string> words = arguments.operands;
    if (arguments.has("gpus")) {
        words.insert(words.begin() + (words.empty() ? 0 : 1), "--gpus=" + join(arguments.all("gpus"), ","));
    }
    return words;
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    if (context.origin_is_fixed) return fail_usage("this is a demo already; name 'demo' once");
    auto node = sim::make_node(arguments.text("node").value_or(std::string(sim::node_kinds().front().name)));
    if (!node) return pass_on(node);
    if (const auto driver = arguments.text("driver")) {
        if (const auto set = sim::set_driver(*node, *driver); !set) return pass_on(set);
    }
    if (arguments.has("list")) {
        os::print(context.json ? list_as_json(*node) : list_as_tables(*node, output_display(context)));
        return 0;
    }
    if (arguments.has("with-history") && !arguments.has("write")) return fail_usage("--with-history goes with --write");
    if (const auto populated = populate(*node, arguments); !populated) return pass_on(populated);
    if (const auto folder = arguments.text("write")) {
        if (const auto written = sim::write_tree(sim::lay_out(*node), *folder); !written) return pass_on(written);
        if (arguments.has("with-history")) {
            store::Store store(*folder + sources::usual_state_folder, store::Store::Access::write);
            const auto written = store.write([&](store::Database& database) { sim::simulate_week(*node, database); });
            if (!written) return pass_on(written);
        }
        os::tell(fmt::format("wrote a simulated node; read it with: gpuward --root {}", shell_word(*folder)));
        if (arguments.operands.empty()) return 0;
    }
    const bool hangs = std::ranges::any_of(node->devices, [](const sim::SimDevice& d) { return d.condition.hung; });
    if (hangs && !context.read_timeout) context.read_timeout = wait_for_hung_gpu;
    context.origin = sim::origin_of(std::move(*node));
    context.origin_is_fixed = true;
    return dispatch(context, command_of(arguments));
}

extern const Command definition{
    .spec = {.name = "demo",
             .summary = "run any command on a simulated node",
             .operand_usage = "[COMMAND...]",
             .operands = args::Operands::command_line,
             .description =
                 "The node is a set of files in the kernel's formats, read by the same code as a real one. Its load "
                 "moves with time. Nothing on this machine is signalled, drained or bound.",
             .options = options,
             .examples = examples},
    .run = run,
    .answers_for_config = true}; // through the command that it runs

} // namespace gpuward::cli::demo_cli
