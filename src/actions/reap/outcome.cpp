#include "actions/reap/outcome.hpp"

#include <algorithm>

#include "base/json_writer.hpp"
#include "base/lists.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "checks/occupants.hpp"

namespace gpuward::reap {

std::string_view name_of(Fate fate) {
    constexpr std::string_view names[] = {"planned",  "exited", "terminated", "killed",
                                          "released", "stuck",  "refused",    "spared"};
    return names[static_cast<std::size_t>(fate)];
}

bool ReapOutcome::clean() const {
    const auto is_settled = [](const Reaped& reaped) {
        return has_left(reaped.fate) || (reaped.fate == Fate::spared && !reaped.doubtful);
    };
    return doubts.empty() && std::ranges::all_of(processes, is_settled) &&
           std::ranges::all_of(memory, [](const MemoryReturn& gpu) { return gpu.came_back.value_or(false); });
}

namespace {

std::vector<int> gpus_of(const Process& process) {
    return mapped(process.gpus, &GpuUse::gpu);
}

std::string memory_line(const MemoryReturn& memory) {
    const auto amount = [](const Reading<std::uint64_t>& bytes) { return bytes.map(format_bytes).value_or("unknown"); };
    const std::string_view state = !memory.came_back   ? "; whether the memory came back is not known"
                                   : *memory.came_back ? ""
                                                       : "; the memory has NOT come back";
    return fmt::format("GPU {} ({}): {} in use, {} before{}\n", memory.gpu, memory.id, amount(memory.after_bytes),
                       amount(memory.before_bytes), state);
}

void write_reaped(JsonWriter& json, const Reaped& reaped) {
    const Process& process = reaped.process;
    json.begin_object().member("pid", process.pid).member("local_pid", process.local_pid).member("name", process.name);
    json.member("uid", process.uid)
        .member("user", process.user)
        .member("slurm_job", unless_empty(process.shown_owner().slurm_job));
    json.member("pod_uid", unless_empty(process.shown_owner().pod_uid)).member("gpus", gpus_of(process));
    json.member("memory_bytes", process.memory_bytes()).member("fate", name_of(reaped.fate));
    json.member("reason", unless_empty(reaped.reason)).member("doubtful", reaped.doubtful).end_object();
}

} // namespace

std::string describe(const Reaped& reaped) {
    constexpr std::string_view openings[] = {"would end",     "ended by itself:", "terminated",     "killed",
                                             "left the GPU:", "STUCK:",           "did not signal", "spared"};
    const auto memory = reaped.process.memory_bytes();
    const std::vector<int> gpus = gpus_of(reaped.process);
    return fmt::format("{} {}{} on GPU{} {}{}", openings[static_cast<std::size_t>(reaped.fate)],
                       checks::describe_process(reaped.process), memory ? " with " + format_bytes(*memory) : "",
                       gpus.size() == 1 ? "" : "s", format_number_list(gpus),
                       reaped.reason.empty() ? "" : ": " + reaped.reason);
}

std::string reap_text(const ReapOutcome& outcome) {
    std::string text;
    bool meant_any = false;
    for (const Reaped& reaped : outcome.processes) {
        text += printable(describe(reaped)) + "\n";
        meant_any = meant_any || reaped.fate != Fate::spared;
    }
    for (const MemoryReturn& memory : outcome.memory) {
        if (memory.before_bytes != memory.after_bytes || !memory.came_back.value_or(false)) text += memory_line(memory);
    }
    for (const std::string& doubt : outcome.doubts) text += fmt::format("not sure: {}\n", printable(doubt));
    if (!meant_any) return text + "Nothing to end.\n";
    return outcome.dry_run ? text + "Nothing was signalled.\n" : text;
}

std::string reap_json(const ReapOutcome& outcome) {
    JsonWriter json;
    json.begin_object().member("schema", 1).member("dry_run", outcome.dry_run).member("clean", outcome.clean());
    json.key("processes").begin_array();
    for (const Reaped& reaped : outcome.processes) write_reaped(json, reaped);
    json.end_array().key("gpus").begin_array();
    for (const MemoryReturn& memory : outcome.memory) {
        json.begin_object().member("index", memory.gpu).member("id", memory.id);
        json.member("memory_used_before_bytes", memory.before_bytes)
            .member("memory_used_after_bytes", memory.after_bytes);
        json.member("memory_came_back", memory.came_back).end_object();
    }
    return json.end_array().member("doubts", outcome.doubts).end_object().finish();
}

} // namespace gpuward::reap
