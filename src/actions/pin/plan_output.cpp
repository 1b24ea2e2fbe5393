#include "actions/pin/plan.hpp"
#include "base/command_words.hpp"
#include "base/json_writer.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward::pin {

std::string plan_text(const PinPlan& plan, std::span<const std::string> command) {
    std::string text;
    const auto line = [&](std::string_view label, std::string_view content) {
        text += fmt::format("{:<9}{}\n", label, printable(trim(content)));
    };
    if (plan.rank) line("rank", fmt::format("{}, from {}", plan.rank->rank, plan.rank->variable));
    const std::string_view tenure = plan.shared ? "share" : "lease";
    for (const PinPlan::Device& gpu : plan.gpus) {
        line(gpu.leased ? tenure : "peer", fmt::format("GPU {}  {}  {}", gpu.index, gpu.id, gpu.name));
    }
    for (const visibility::Change& change : plan.variables) {
        if (change.value) line("set", fmt::format("{}={}", change.name, *change.value));
    }
    for (const visibility::Change& change : plan.variables) {
        if (!change.value) line("unset", change.name);
    }
    if (!plan.cpus.empty()) line("bind", "CPUs " + format_number_list(plan.cpus));
    if (!plan.numa_nodes.empty()) line("bind", "memory of NUMA node " + format_number_list(plan.numa_nodes));
    for (const std::string& file : plan.hidden_files) line("hide", file);

    if (!command.empty()) line("run", command_line_of(command));
    return text;
}

std::string plan_json(const PinPlan& plan, std::span<const std::string> command) {
    JsonWriter json;
    json.begin_object().member("schema", 1).key("gpus").begin_array();
    for (const PinPlan::Device& gpu : plan.gpus) {
        json.begin_object().member("index", gpu.index).member("id", gpu.id).member("leased", gpu.leased).end_object();
    }
    json.end_array().member("shared", plan.shared).key("variables").begin_object();
    for (const visibility::Change& change : plan.variables) json.member(change.name, change.value);
    json.end_object().member("local_rank", plan.rank ? std::optional(plan.rank->rank) : std::nullopt);
    json.member("cpus", plan.cpus).member("numa_nodes", plan.numa_nodes).member("hidden_files", plan.hidden_files);
    return json.member("command", std::vector(command.begin(), command.end())).end_object().finish();
}

} // namespace gpuward::pin
