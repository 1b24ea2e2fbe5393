#include "compat/gcm/window.hpp"

#include <algorithm>
#include <numeric>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "model/workload.hpp"

namespace gpuward::gcm {
namespace {

template <class T>
Gpu::Measure measured(const Reading<T>& reading) {
    return reading.map([](T value) { return static_cast<double>(value); });
}

Gpu::Measure percent_of(Gpu::Measure part, Gpu::Measure whole) {
    return part && whole.value_or(0) > 0 ? Gpu::Measure(*part * 100 / *whole) : Missing::unsupported;
}

struct DeviceField {
    const char* name;
    Gpu::Measure (*of)(const Gpu&);
    bool with_mean = false;
};

/// Records hold the whole part of a number, so adding a half rounds it.
double milliwatts(double watts) {
    return watts * 1000 + 0.5;
}

constexpr DeviceField device_field_table[] = {
    {"mem_util", [](const Gpu& gpu) { return gpu.memory_busy_percent; }},
    {"mem_used_percent",
     [](const Gpu& gpu) {
         if (gpu.vendor != Vendor::nvidia)
             return percent_of(measured(gpu.memory_used_bytes), measured(gpu.memory_total_bytes));
         return percent_of(measured(gpu.device_memory_used_bytes), measured(gpu.device_memory_total_bytes));
     }},
    {"gpu_util", [](const Gpu& gpu) { return gpu.partition_busy_percent.or_else(gpu.busy_percent); }, true},
    {"temperature", [](const Gpu& gpu) { return gpu.temperature_c(); }},
    {"power_draw", [](const Gpu& gpu) { return gpu.power_w.map(milliwatts); }, true},
    {"power_used_percent", [](const Gpu& gpu) { return percent_of(gpu.power_w, gpu.power_cap_w); }},
    {"retired_pages_count_single_bit", [](const Gpu& gpu) { return measured(gpu.retired_pages_correctable); }},
    {"retired_pages_count_double_bit", [](const Gpu& gpu) { return measured(gpu.retired_pages_uncorrectable); }},
};

constexpr std::size_t load_field = 2;
static_assert(std::string_view(device_field_table[load_field].name) == "gpu_util");

std::int64_t truncated(double value) {
    return static_cast<std::int64_t>(std::clamp(value, -1e18, 1e18));
}

Record joined(Record first, const Record& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

template <class T>
exporter::AttributeValue known_or_absent(const std::optional<T>& value) {
    return value ? exporter::AttributeValue(*value) : std::monostate();
}

/// GCM's job fields. What only describes a job (its name, size and partition) comes from the process's environment.
Record job_fields(std::int64_t job, const Process& process, sources::EnvironmentReader& environments) {
    Environment environment = process.local_pid ? environments.of(*process.local_pid) : Environment();
    const auto text = [&](std::string_view name) {
        return std::optional<std::string>(find_variable(environment, name));
    };
    const auto number = [&](std::string_view name) { return parse_signed(text(name).value_or("")); };
    if (number("SLURM_JOB_ID") != job) environment.clear();

    const auto gpu_list = text("SLURM_JOB_GPUS");
    const auto gpus = gpu_list ? static_cast<std::int64_t>(split(*gpu_list, ',').size()) : number("SLURM_GPUS");
    const auto cpus = number("SLURM_CPUS_ON_NODE");
    const auto per_gpu =
        cpus && gpus > 0 ? std::optional(static_cast<double>(*cpus) / static_cast<double>(*gpus)) : std::nullopt;
    return {
        {"job_id", job},
        {"job_user", known_or_absent(process.user ? *process.user : text("SLURM_JOB_USER"))},
        {"job_gpus", known_or_absent(text("GPU_DEVICE_ORDINAL"))},
        {"job_num_gpus", known_or_absent(gpus)},
        {"job_num_cpus", known_or_absent(cpus)},
        {"job_name", known_or_absent(text("SLURM_JOB_NAME"))},
        {"job_num_nodes", known_or_absent(number("SLURM_NNODES"))},
        {"job_partition", known_or_absent(text("SLURM_JOB_PARTITION"))},
        {"job_cpus_per_gpu", known_or_absent(per_gpu)},
    };
}

} // namespace

void Window::add(const timeline::Sample& sample, const Gpu& gpu, sources::EnvironmentReader& environments) {
    static_assert(std::size(device_field_table) == field_count);
    // NVML counts devices, where AMD's tools count partitions.
    GpuWindow& figures = gpus_[gpu.vendor == Vendor::nvidia ? gpu.device_id() : gpu.id()];
    figures.index = gpu.vendor_index.value_or(gpu.index);
    for (std::size_t field = 0; field < field_count; ++field) {
        figures.fields[field].add(device_field_table[field].of(gpu), sample.taken.time_since_epoch());
    }
    for (const Process& process : sample.snapshot().processes) {
        if (process.use_of(gpu.index) == nullptr) continue;
        const auto job = parse_signed(Workload::of(process.owner).job_number());
        if (job && !figures.jobs.contains(*job)) figures.jobs[*job] = job_fields(*job, process, environments);
    }
}

Record Window::device_fields(const GpuWindow& figures) {
    Record record;
    for (std::size_t field = 0; field < field_count; ++field) {
        const std::string name = device_field_table[field].name;
        if (const auto& peak = figures.fields[field].peak) {
            record.push_back({name, truncated(*peak)});
        } else if (name == "mem_used_percent") {
            record.push_back({name, std::int64_t{-1}}); // GCM's mark for a share that is unknown
        }
    }
    return record;
}

Record Window::with_means(Record record, const GpuWindow& figures) {
    for (std::size_t field = 0; field < field_count; ++field) {
        const Reading<double> mean = figures.fields[field].value();
        if (!device_field_table[field].with_mean || !mean) continue;
        record.push_back({fmt::format("{}_mean", device_field_table[field].name), truncated(*mean)});
    }
    return record;
}

Record Window::host_fields(Reading<double> ram_share) const {
    std::vector<std::int64_t> loads;
    for (const auto& [id, figures] : gpus_) {
        if (const auto& peak = figures.fields[load_field].peak) loads.push_back(truncated(*peak));
    }
    Record record;
    if (!loads.empty()) {
        record = {
            {"max_gpu_util", std::ranges::max(loads)},
            {"min_gpu_util", std::ranges::min(loads)},
            {"avg_gpu_util", std::accumulate(loads.begin(), loads.end(), 0.0) / static_cast<double>(loads.size())}};
    }
    if (ram_share) record.push_back({"ram_util", *ram_share});
    return record;
}

void Window::publish(Sink& sink, const std::string& host, Reading<double> ram_share) const {
    const WallTime now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
    const Record stamp{{"time", std::int64_t{std::chrono::system_clock::to_time_t(now)}}};
    const std::map<std::int64_t, Record> no_job{{-1, {{"job_id", std::int64_t{-1}}}}};
    std::vector<Record> metrics;
    for (const auto& [id, figures] : gpus_) {
        const Record device =
            with_means(joined(device_fields(figures), {{"gpu_id", figures.index}, {"hostname", host}}), figures);
        std::vector<Record> logs;
        for (const auto& [job, fields] : figures.jobs.empty() ? no_job : figures.jobs)
            logs.push_back(joined(joined(fields, device), stamp));
        sink.write(RecordType::log, logs, now);
        metrics.push_back(
            joined(with_means(joined(device_fields(figures), {{"gpu_index", figures.index}}), figures), stamp));
    }
    metrics.push_back(joined(host_fields(ram_share), stamp));
    sink.write(RecordType::metric, metrics, now);
}

} // namespace gpuward::gcm
