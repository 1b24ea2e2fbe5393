#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "render/visibility_view.hpp"

namespace gpuward::render {
namespace {

void write_visible_gpu(JsonWriter& json, const visibility::Machine& machine, int gpu) {
    json.member("index", gpu).member("render_minor", machine[gpu].render_minor).member("id", machine[gpu].id);
}

void write_layer(JsonWriter& json, const visibility::Machine& machine, const visibility::Layer& layer) {
    json.begin_object().member("name", layer.name).key("gpus");
    if (layer.gpus) {
        json.begin_array();
        for (const int gpu : *layer.gpus) {
            write_visible_gpu(json.begin_object(), machine, gpu);
            json.member("uuid", unless_empty(machine[gpu].uuid)).end_object();
        }
        json.end_array();
    } else {
        json.null();
    }
    json.member("variable", unless_empty(layer.variable)).member("order_known", layer.order_known).end_object();
}

void write_remarks(JsonWriter& json, std::string_view name, const std::vector<visibility::Advice>& remarks) {
    json.key(name).begin_array();
    for (const visibility::Advice& remark : remarks) {
        json.begin_object().member("variable", unless_empty(remark.variable)).member("message", remark.message);
        json.member("fix", unless_empty(remark.fix)).end_object();
    }
    json.end_array();
}

void write_view(JsonWriter& json, const visibility::Explanation& view) {
    json.member("schema", 1).key("layers").begin_array();
    for (const visibility::Layer& layer : view.layers) write_layer(json, view.machine, layer);
    json.end_array();
    write_remarks(json, "problems", view.problems);
    write_remarks(json, "notes", view.notes);
    json.key("variables");
    if (!view.variables) {
        json.null();
        return;
    }
    json.begin_object();
    for (const auto& [name, value] : *view.variables) json.member(name, value);
    json.end_object();
}

} // namespace

std::string visibility_json(const visibility::Explanation& view) {
    JsonWriter json;
    write_view(json.begin_object(), view);
    return json.end_object().finish();
}

std::string visibility_json(const ProcessView& process) {
    JsonWriter json;
    write_view(json.begin_object(), process.view);
    json.member("pid", process.pid).member("name", process.name).key("using");
    if (!process.uses) return json.null().end_object().finish();
    json.begin_array();
    for (const GpuUse& use : *process.uses) {
        write_visible_gpu(json.begin_object(), process.view.machine, use.gpu);
        json.member("memory_bytes", use.memory_bytes).member("queues", use.queues).end_object();
    }
    return json.end_array().end_object().finish();
}

} // namespace gpuward::render
