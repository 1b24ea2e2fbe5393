#include "actions/audit/report.hpp"
#include "base/json_writer.hpp"
#include "base/rounding.hpp"
#include "render/history_views.hpp"
#include "render/json_record.hpp"

namespace gpuward::audit {
namespace {

using render::JsonRecord;

std::string_view method_name(Method method) {
    switch (method) {
    case Method::process_tree: return "process_tree";
    case Method::pasid: return "pasid";
    case Method::new_processes: return "new_processes";
    }
    return {};
}

void write_pids(JsonWriter& json, const AuditedProcess& audited) {
    json.member("pid", audited.pid).member("local_pid", audited.local_pid).member("rank", audited.rank);
}

void write_gpu_report(JsonWriter& json, const GpuReport& gpu, const VisibleGpu& seen_as) {
    JsonRecord object(json);
    json.member("index", gpu.index).member("id", gpu.id);
    object.add("hip_index", Reading<int>::from(seen_as.hip_index, Missing::unsupported));
    object.add("cuda_index", Reading<int>::from(seen_as.cuda_index, Missing::unsupported));
    object.add("name", gpu.name);
    json.member("peak_processes", gpu.peak_processes);
    object.add("peak_memory_bytes", gpu.peak_memory_bytes);
    object.add("peak_memory_used_bytes", gpu.peak_memory_used_bytes);
    object.add("memory_total_bytes", gpu.memory_total_bytes);
    object.add("mean_busy_percent", gpu.mean_busy_percent.map(to_thousandths));
    object.add("idle_percent", gpu.idle_percent.map(to_thousandths));
    object.add("working_busy_percent", gpu.working_busy_percent.map(to_thousandths));
    object.add("energy_j", gpu.energy_j.map(to_thousandths));
    object.end();
}

void write_process_report(JsonWriter& json, const ProcessReport& process) {
    JsonRecord object(json);
    write_pids(json, process);
    object.add("name", process.name);
    object.add("peak_memory_bytes", process.peak_memory_bytes);
    json.key("gpus").begin_array();
    for (const UsePeak& use : process.gpus) {
        JsonRecord on_gpu(json);
        json.member("index", use.gpu).member("id", use.gpu_id);
        on_gpu.add("peak_memory_bytes", use.memory_bytes);
        on_gpu.add("peak_queues", use.queues);
        on_gpu.end();
    }
    json.end_array();
    object.end();
}

void write_assertion(JsonWriter& json, const AssertionFinding& result) {
    json.begin_object().member("name", result.check).member("limit", result.limit_text);
    json.member("verdict", name_of(result.verdict)).member("message", result.message).member("gpus", result.gpus);
    json.key("processes").begin_array();
    for (const AuditedProcess& audited : result.processes) {
        write_pids(json.begin_object(), audited);
        json.end_object();
    }
    json.end_array().end_object();
}

} // namespace

std::string report_json(const AuditReport& report) {
    JsonWriter json;
    JsonRecord object(json);
    json.member("schema", 1).member("simulated", report.simulated).member("method", method_name(report.method));
    json.member("exit_code", report.exit_code).member("elapsed_s", to_thousandths(report.elapsed.count()));
    json.member("sampled", true).member("interval_s", report.interval.count()).member("samples", report.samples);
    object.add("energy_j", report.energy_j.map(to_thousandths));
    json.member("errors", report.errors).key("gpus").begin_array();
    for (const GpuReport& gpu : report.gpus) write_gpu_report(json, gpu, report.seen_as(gpu.id));
    json.end_array().key("processes").begin_array();
    for (const ProcessReport& process : report.processes) write_process_report(json, process);
    json.end_array().key("assertions").begin_array();
    for (const AssertionFinding& result : report.assertions) write_assertion(json, result);
    json.end_array();
    render::write_conclusions(json, report.conclusions);
    json.member("blind_spots", report.blind_spots);
    object.end();
    return json.finish();
}

} // namespace gpuward::audit
