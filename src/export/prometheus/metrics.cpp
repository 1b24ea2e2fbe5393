#include "export/prometheus/metrics.hpp"

#include <algorithm>
#include <map>

#include "export/allocated_gpus.hpp"
#include "export/field_metrics.hpp"
#include "export/holdings.hpp"
#include "export/prometheus/adapter_metrics.hpp"
#include "version.hpp"

namespace gpuward::exporter {
namespace {

struct LabelledGpu {
    const Gpu* gpu;
    Labels labels;
};

Labels gpu_labels(const Gpu& gpu) {
    return Labels().add("gpu", gpu.id()).add("device", gpu.device_id());
}

Labels holder_labels(const Gpu& gpu, const std::vector<Label>& holder) {
    Labels labels = gpu_labels(gpu);
    for (const Label& label : holder) labels.add_if_any(label.name, label.value);
    return labels;
}

double unix_seconds(WallTime time) {
    return static_cast<double>(unix_milliseconds(time)) / 1000;
}

double age_in_seconds(Clock::time_point time) {
    return static_cast<double>(std::chrono::floor<std::chrono::milliseconds>(Clock::now() - time).count()) / 1000;
}

void write_identities(Exposition& out, const std::vector<LabelledGpu>& gpus, const std::vector<LabelledGpu>& devices) {
    const auto info = [&](const LabelledGpu& labelled, std::initializer_list<std::string_view> fields) {
        Labels labels = labelled.labels;
        for (const std::string_view name : fields) {
            if (const auto field = find_gpu_field(name)) labels.add_if_any(name, as_text((*field)->get(*labelled.gpu)));
        }
        out.add(labels, 1);
    };
    out.gauge("gpuward_gpu_info", "Which GPU an id stands for. Always 1.");
    for (const LabelledGpu& gpu : gpus) info(gpu, {"index", "vendor", "name", "uuid", "partition"});
    out.gauge("gpuward_device_info", "A device's model, firmware and modes. Always 1.");
    for (const LabelledGpu& device : devices) {
        info(device,
             {"vendor", "name", "serial", "vbios_version", "driver_version", "compute_partition", "memory_partition"});
    }
    out.gauge("gpuward_gpu_state", "1 for the state that the GPU is in, 0 for the others.");
    for (const LabelledGpu& gpu : gpus) {
        for (const GpuState state :
             {GpuState::active, GpuState::asleep, GpuState::resetting, GpuState::unresponsive, GpuState::denied}) {
            out.add(Labels(gpu.labels).add("state", name_of(state)), gpu.gpu->state == state);
        }
    }
}

void write_readings(Exposition& out, const std::vector<LabelledGpu>& gpus, const std::vector<LabelledGpu>& devices) {
    for (const FieldMetric& metric : field_metrics()) {
        const bool counts = metric.field->kind == FieldKind::counter;
        out.family(fmt::format("gpuward_{}_{}{}{}{}", metric.scope(), metric.stem, metric.unit_word.empty() ? "" : "_",
                               metric.unit_word, counts ? "_total" : ""),
                   counts ? Exposition::Type::counter : Exposition::Type::gauge, metric.field->help);
        for (const LabelledGpu& labelled : metric.field->scope == Scope::gpu ? gpus : devices) {
            for (const auto& [value, part] : metric.read(*labelled.gpu))
                out.add(Labels(labelled.labels).add_if_any(metric.field->part_noun, part), value);
        }
    }
    out.gauge("gpuward_device_throttled", "1 while the device is slowed down for this reason.");
    for (const LabelledGpu& device : devices) {
        const Reading<std::uint32_t>& reasons = device.gpu->throttle_reasons;
        for (std::uint32_t bit = 1; reasons && bit <= throttle::other; bit <<= 1) {
            out.add(Labels(device.labels).add("reason", describe_throttle(bit)), (*reasons & bit) != 0);
        }
    }
}

void write_holdings(Exposition& out, const timeline::Sample& sample, HolderKind kind, std::string_view noun) {
    out.gauge(fmt::format("gpuward_{}_memory_bytes", noun), fmt::format("GPU memory that a {} holds.", noun));
    for (const Holding& holding : holdings(sample, kind)) {
        out.add(holder_labels(*holding.gpu, holding.labels), static_cast<double>(holding.bytes));
    }
}

void write_allocations(Exposition& out, const timeline::Sample& sample) {
    const std::vector<AllocatedGpu> allocated = allocated_gpus(sample);
    out.gauge("gpuward_gpu_allocated", "A job, pod or lease has been given the GPU. Always 1.");
    for (const AllocatedGpu& one : allocated) out.add(holder_labels(*one.gpu, one.labels), 1);
    out.gauge("gpuward_gpu_allocated_unused", "1 where whoever was given the GPU has no process on it, else 0.");
    for (const AllocatedGpu& one : allocated) {
        if (one.unused) out.add(holder_labels(*one.gpu, one.labels), *one.unused);
    }
}

void write_workloads(Exposition& out, const timeline::Sample& sample, const std::vector<LabelledGpu>& gpus,
                     bool per_pid) {
    const Snapshot& snapshot = sample.snapshot();
    std::vector<int> counts(snapshot.gpus.size());
    for (const Process& process : snapshot.processes) {
        for (const GpuUse& use : process.gpus) ++counts[use.gpu];
    }
    out.gauge("gpuward_gpu_processes", "Processes seen with memory or a queue on the GPU.");
    for (const LabelledGpu& gpu : gpus) {
        const int count = counts[gpu.gpu->index];
        if (count > 0 || lists_every_process_on(*gpu.gpu, snapshot)) out.add(gpu.labels, count);
    }
    write_holdings(out, sample, HolderKind::job, "job");
    write_holdings(out, sample, HolderKind::pod, "pod");
    write_holdings(out, sample, HolderKind::container, "container");
    write_holdings(out, sample, HolderKind::user, "user");
    if (per_pid) write_holdings(out, sample, HolderKind::process, "process");
}

void write_verdict_set(Exposition& out, const Labels& labels, Verdict actual) {
    for (const Verdict verdict : {Verdict::pass, Verdict::warn, Verdict::fail, Verdict::unknown, Verdict::skip}) {
        out.add(Labels(labels).add("verdict", name_of(verdict)), verdict == actual);
    }
}

void write_checks(Exposition& out, const checks::Report& report) {
    out.gauge("gpuward_node_verdict", "1 for the worst verdict of all checks, 0 for the others.");
    write_verdict_set(out, {}, report.verdict());
    out.gauge("gpuward_check_verdict", "1 for the check's worst verdict on any GPU, 0 for the others.");
    for (const auto& [check, verdict] : checks::check_verdicts(report.findings)) {
        write_verdict_set(out, Labels().add("check", check), verdict);
    }
    std::map<std::pair<std::string, std::string>, Verdict> problems; // by check and GPU
    for (const Finding& finding : report.findings) {
        if (finding.verdict <= Verdict::pass) continue;
        for (const std::string& id : finding.ids.empty() ? std::vector<std::string>(1) : finding.ids) {
            Verdict& worst = problems[{finding.check, id}];
            worst = std::max(worst, finding.verdict);
        }
    }
    out.gauge("gpuward_check_problem", "1 where a check does not pass; with no gpu label, for the whole node.");
    for (const auto& [where, verdict] : problems) {
        out.add(Labels().add("check", where.first).add_if_any("gpu", where.second).add("verdict", name_of(verdict)), 1);
    }
}

void write_sample_facts(Exposition& out, const timeline::Sample& sample, Medium medium) {
    const Snapshot& snapshot = sample.snapshot();
    const auto size = [](const auto& items) { return static_cast<double>(items.size()); };
    out.gauge("gpuward_gpus", "GPUs found; a partition counts as one.").add(size(snapshot.gpus));
    out.gauge("gpuward_gpus_complete", "0 where a source failed, so that a GPU could be missing.")
        .add(snapshot.gpus_complete);
    out.gauge("gpuward_processes_complete", "0 where processes could be hidden from the monitor.")
        .add(lists_every_process_on(sample.gpus, snapshot));
    out.gauge("gpuward_sample_errors", "Errors in the last sample; /api/status has their text.")
        .add(size(snapshot.errors));
    out.gauge("gpuward_sample_timestamp_seconds", "When the last sample was taken.").add(unix_seconds(snapshot.time));
    out.gauge("gpuward_sample_duration_seconds", "How long the last sample took.").add(sample.duration.count());
    if (medium == Medium::file) return;
    out.gauge("gpuward_slow_readings_age_seconds", "The age of ECC counts and other slowly polled readings.")
        .add(age_in_seconds(sample.slow_taken));
}

void write_sample(Exposition& out, const timeline::Sample& sample, const config::MonitorSettings& settings,
                  Medium medium) {
    std::vector<LabelledGpu> gpus, devices;
    for (const Gpu* gpu : sample.selected_gpus()) gpus.push_back({gpu, gpu_labels(*gpu)});
    for (const Gpu* gpu : sample.selected_devices()) devices.push_back({gpu, Labels().add("device", gpu->device_id())});
    write_identities(out, gpus, devices);
    write_readings(out, gpus, devices);
    write_workloads(out, sample, gpus, settings.per_pid);
    write_allocations(out, sample);
    write_adapter_metrics(out, sample);
    write_checks(out, sample.report);
    if (std::ranges::count(settings.names, "amd") > 0) write_amd_names(out, sample, settings.amd_prefix);
    if (std::ranges::count(settings.names, "dcgm") > 0) write_dcgm_names(out, sample);
    write_sample_facts(out, sample, medium);
}

void write_monitor_status(Exposition& out, const MonitorStatus& status, Medium medium) {
    const auto count = [&](std::string_view name, std::string_view help, std::uint64_t value) {
        out.counter(name, help).add(static_cast<double>(value));
    };
    const auto per_sink = [&](std::uint64_t SinkCounts::* member) {
        for (const SinkCounts& sink : status.sinks) {
            out.add(Labels().add("sink", sink.sink), static_cast<double>(sink.*member));
        }
    };
    if (medium == Medium::scrape) {
        out.gauge("gpuward_sample_age_seconds", "The time since the last sample that succeeded.")
            .add(age_in_seconds(status.last_success));
    }
    out.gauge("gpuward_sample_interval_seconds", "The time between samples.").add(status.interval.count());
    count("gpuward_samples_total", "Samples taken.", status.samples);
    count("gpuward_samples_failed_total", "Samples that gave no answer at all.", status.failed_samples);
    count("gpuward_samples_skipped_total", "Samples left out because an earlier one overran.", status.skipped_samples);
    out.counter("gpuward_sink_delivered_total", "Messages that a sink delivered.");
    per_sink(&SinkCounts::delivered);
    out.counter("gpuward_sink_dropped_total", "Messages that were refused, or pushed out of a full queue.");
    per_sink(&SinkCounts::dropped);
    out.counter("gpuward_sink_failures_total", "Tries to deliver that failed.");
    per_sink(&SinkCounts::failures);
    out.gauge("gpuward_sink_queued", "Messages that wait for delivery.");
    per_sink(&SinkCounts::queued);
    out.gauge("gpuward_config_loaded", "0 where the config file has a mistake, or the last reload failed.")
        .add(status.config_loaded);
    out.gauge("gpuward_history_working", "0 while the history cannot be written; absent where none is kept.");
    if (status.history_working) out.add(*status.history_working);
    out.gauge("gpuward_build_info", "The program's version. Always 1.").add(Labels().add("version", version), 1);
}

} // namespace

std::string metrics_text(const timeline::Sample* sample, const MonitorStatus& status,
                         const config::MonitorSettings& settings, Medium medium) {
    Exposition out;
    if (sample != nullptr) write_sample(out, *sample, settings, medium);
    write_monitor_status(out, status, medium);
    return out.finish();
}

std::string check_metrics_text(const checks::Report& report) {
    Exposition out;
    write_checks(out, report);
    out.gauge("gpuward_check_timestamp_seconds", "When the checks ran.").add(unix_seconds(report.snapshot.time));
    return out.finish();
}

} // namespace gpuward::exporter
