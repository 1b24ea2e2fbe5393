#include "model/process_fields.hpp"

#include <array>

#include "base/rounding.hpp"
#include "base/text.hpp"
#include "model/attribution.hpp"

namespace gpuward {
namespace process_field {
namespace {

using RowRef = const ProcessRow&;

Value none() {
    return std::string();
}

template <class T>
Value of(const Reading<T>& reading) {
    if (!reading) return reading.reason();
    if constexpr (std::is_same_v<T, int>) {
        return std::int64_t{*reading};
    } else if constexpr (std::is_same_v<T, std::uint32_t>) {
        return std::uint64_t{*reading};
    } else if constexpr (std::is_same_v<T, char>) {
        return std::string(1, *reading);
    } else if constexpr (std::is_same_v<T, double>) {
        return rounded(*reading * 100) / 100;
    } else {
        return *reading;
    }
}

template <auto member>
Value of_process(RowRef row) {
    return of(row.process->*member);
}

template <auto member>
Value of_use(RowRef row) {
    return of(row.use->*member);
}

template <auto member>
Value if_sure(RowRef row) {
    const auto& value = row.process->*member;
    if (value) return of(Reading(*value));
    return row.process->alive == false ? Missing::gone : row.process->state.reason();
}

template <auto member>
Value if_any(RowRef row) {
    const std::optional<int>& number = row.process->*member;
    return number ? Value(std::int64_t{*number}) : none();
}

template <auto member>
Value of_owner(RowRef row) {
    if (row.process->inner_work) return row.process->shown_owner().*member;
    const Ownership& owner = row.process->owner;
    if ((owner.*member).empty() && owner.unknown) return *owner.unknown;
    return owner.*member;
}

Value job_source(RowRef row) {
    const Ownership owner = row.process->shown_owner();
    if (owner.slurm_job.empty()) return of_owner<&Ownership::slurm_job>(row);
    return std::string(owner.job_from_environment ? "environment" : "cgroup");
}

Value rank(RowRef row) {
    const auto& reading = row.process->rank;
    if (!reading) return reading.reason();
    const std::optional<int> number = *reading;
    return number ? Value(std::int64_t{*number}) : none();
}

Value cpu_percent(RowRef row) {
    const Process& process = *row.process;
    if (!process.cpu_time_s) return process.cpu_time_s.reason();
    if (!process.age_s) return process.age_s.reason();
    if (*process.age_s <= 0) return Missing::invalid;
    return rounded(1000 * *process.cpu_time_s / *process.age_s) / 10;
}

Value main_gpu(RowRef row) {
    const GpuUse* largest = largest_use(*row.process);
    if (largest == nullptr) return none();
    if (row.process->gpus.size() > 1 && !largest->memory_bytes) return largest->memory_bytes.reason();
    return std::int64_t{largest->gpu};
}

Value kind(RowRef row) {
    if (row.use->graphics) return std::string(row.use->compute ? "compute+graphics" : "graphics");
    return row.use->compute ? Value(std::string("compute")) : Missing::unsupported;
}

constexpr auto whole = ProcessScope::process;
constexpr auto on_gpu = ProcessScope::on_gpu;
constexpr Needs held = Needs::process_memory;
constexpr Needs who = Needs::process_identity;

// clang-format off
constexpr auto table = std::to_array<ProcessField>({
    {"pid", "PID", "", whole, held, "The process ID on the host", if_sure<&Process::pid>},
    {"local_pid", "LOCAL_PID", "", whole, who, "Its ID in the caller's PID namespace, where that is sure",
     if_sure<&Process::local_pid>},
    {"container_pid", "INNER_PID", "", whole, who, "Its ID inside its container", if_any<&Process::container_pid>},
    {"alive", "ALIVE", "", whole, who, "False where the process has ended and its GPU memory is still held",
     if_sure<&Process::alive>},
    {"holder_pid", "HOLDER", "", whole, who, "The living process that keeps a dead one's memory",
     if_any<&Process::holder_pid>},
    {"parent_pid", "PPID", "", whole, who, "Its parent", of_process<&Process::parent_pid>},
    {"name", "NAME", "", whole, who, "The kernel's short name for it (comm)", of_process<&Process::name>},
    {"command", "COMMAND", "", whole, Needs::process_commands, "Its command line; read only when asked for",
     of_process<&Process::command>},
    {"script", "SCRIPT", "", whole, who | Needs::process_scripts,
     "The script or module that it runs, if it is Python; read only when asked for", of_process<&Process::script>},
    {"rank", "RANK", "", whole, Needs::process_ranks, "Its rank in its job, as its launcher's variables give it", rank},
    {"uid", "UID", "", whole, who, "Its user's number", of_process<&Process::uid>},
    {"user", "USER", "", whole, who, "Its user's name", of_process<&Process::user>},
    {"state", "STATE", "", whole, who, "R running, S sleeping, D in the kernel, T stopped, Z ended",
     of_process<&Process::state>},
    {"age_s", "AGE", "seconds", whole, who, "Time since it started", of_process<&Process::age_s>},
    {"cpu_time_s", "TIME", "seconds", whole, who, "CPU time it has used", of_process<&Process::cpu_time_s>},
    {"cpu_percent", "CPU", "percent", whole, who, "CPU time over its age; 100 is one core", cpu_percent},
    {"resident_bytes", "RSS", "bytes", whole, who, "Host memory it has resident", of_process<&Process::resident_bytes>},
    {"slurm_job", "JOB", "", whole, who, "Its Slurm job", of_owner<&Ownership::slurm_job>},
    {"slurm_step", "STEP", "", whole, who, "Its Slurm step", of_owner<&Ownership::slurm_step>},
    {"slurm_sluid", "SLUID", "", whole, who, "Its job's SLUID, from Slurm 26.05", of_owner<&Ownership::slurm_sluid>},
    {"slurm_job_source", "JOB_SOURCE", "", whole, who, "cgroup, or environment where the job is the process's own claim",
     job_source},
    {"pod_uid", "POD_UID", "", whole, who, "Its Kubernetes pod's UID", of_owner<&Ownership::pod_uid>},
    {"pod_name", "POD", "", whole, who, "Its pod's name", of_owner<&Ownership::pod_name>},
    {"pod_namespace", "NAMESPACE", "", whole, who, "Its pod's namespace", of_owner<&Ownership::pod_namespace>},
    {"container_id", "CONTAINER", "", whole, who, "Its container's whole ID", of_owner<&Ownership::container_id>},
    {"total_memory_bytes", "TOTAL", "bytes", whole, held, "Memory it holds on all GPUs",
     [](RowRef row) { return of(row.process->memory_bytes()); }},
    {"main_gpu", "MAIN_GPU", "", whole, held, "The index of the GPU on which it holds most", main_gpu},
    {"index", "GPU", "", on_gpu, held, "The index of the GPU", [](RowRef row) { return of(Reading(row.use->gpu)); }},
    {"id", "GPU_ID", "", on_gpu, held, "The id of the GPU", [](RowRef row) { return Value(row.gpu->id()); }},
    {"memory_bytes", "MEMORY", "bytes", on_gpu, held, "Memory it holds on this GPU", of_use<&GpuUse::memory_bytes>},
    {"gtt_bytes", "GTT", "bytes", on_gpu, Needs::graphics_clients, "System memory it has mapped for this GPU",
     of_use<&GpuUse::gtt_bytes>},
    {"queues", "QUEUES", "", on_gpu, Needs::process_queues, "Its compute queues on this GPU", of_use<&GpuUse::queues>},
    {"cu_occupancy", "CUS", "", on_gpu, Needs::process_occupancy, "Compute units it occupies; read only when asked for",
     of_use<&GpuUse::cu_occupancy>},
    {"kind", "KIND", "", on_gpu, held, "compute, graphics or compute+graphics", kind},
    {"stray", "STRAY", "", on_gpu, held, "A small context here, while its work is on another GPU",
     [](RowRef row) { return Value(row.use->stray); }},
});
// clang-format on

/// What ps(1) and the vendors' tools call some of them.
constexpr auto aliases = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"mem", "memory_bytes"}, {"vram", "memory_bytes"}, {"comm", "name"}, {"cmd", "command"}, {"args", "command"}});

} // namespace
} // namespace process_field

Value ProcessField::get(const ProcessRow& row) const {
    return scope == ProcessScope::on_gpu && row.use == nullptr ? process_field::none() : read(row);
}

std::span<const ProcessField> process_fields() {
    return process_field::table;
}

Result<const ProcessField*> find_process_field(std::string_view name) {
    for (const auto& [alias, meant] : process_field::aliases) {
        if (equal_ignoring_case(alias, name)) name = meant;
    }
    std::vector<std::string_view> names;
    for (const ProcessField& field : process_fields()) {
        if (equal_ignoring_case(field.name, name) || equal_ignoring_case(field.heading, name)) return &field;
        names.push_back(field.name);
    }
    const auto nearest = nearest_name(name, names);
    return fail_usage("there is no process field '{}'{}; `gpuward ps --list` shows them all", name,
                      nearest ? fmt::format(" (did you mean {}?)", *nearest) : "");
}

bool is_none(const Value& value) {
    const auto* text = std::get_if<std::string>(&value);
    return text != nullptr && text->empty();
}

std::vector<ProcessRow> process_rows(const Snapshot& snapshot, bool with_attached) {
    std::vector<ProcessRow> rows;
    for (const Process& process : snapshot.processes) {
        if (process.gpus.empty() && with_attached) rows.push_back({&process});
        for (const GpuUse& use : process.gpus) rows.push_back({&process, &use, &snapshot.gpus[use.gpu]});
    }
    return rows;
}

} // namespace gpuward
