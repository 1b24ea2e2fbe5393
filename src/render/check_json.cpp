#include "model/finding_json.hpp"
#include "render/check_views.hpp"

namespace gpuward::render {
namespace {

void write_inventory_item(JsonWriter& json, const Gpu& gpu) {
    json.begin_object().member("index", gpu.index).member("id", gpu.id()).member("vendor", name_of(gpu.vendor));
    json.member("name", gpu.name)
        .member("vbios_version", gpu.vbios_version)
        .member("driver_version", gpu.driver_version);
    json.key("firmware");
    if (gpu.firmware) {
        json.begin_object();
        for (const FirmwareVersion& entry : *gpu.firmware) json.member(entry.block, entry.version);
        json.end_object();
    } else {
        json.null();
    }
    json.member("compute_partition", gpu.compute_partition).member("memory_partition", gpu.memory_partition);
    json.member("temperature_c", gpu.temperature_c()).member("busy_percent", gpu.busy_percent).end_object();
}

} // namespace

std::string report_json(const checks::Report& report) {
    const Snapshot& snapshot = report.snapshot;
    JsonWriter json;
    json.begin_object().member("schema", 1).member("host", snapshot.host).member("time", format_time(snapshot.time));
    json.member("simulated", snapshot.simulated).member("verdict", name_of(report.verdict()));
    json.key("inventory").begin_array();
    for (const Gpu& gpu : snapshot.gpus) write_inventory_item(json, gpu);
    json.end_array().key("results").begin_array();
    for (const Finding& finding : checks::condensed(report.findings)) write_finding(json, finding);
    return json.end_array().end_object().finish();
}

} // namespace gpuward::render
