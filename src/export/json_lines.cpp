#include "export/json_lines.hpp"

#include "base/json_writer.hpp"
#include "render/status_json.hpp"

namespace gpuward::exporter {

std::string sample_line(const timeline::Sample& sample) {
    JsonWriter json;
    json.begin_object().member("type", "sample").member("verdict", name_of(sample.report.verdict()));
    json.key("checks").begin_object();
    for (const auto& [check, verdict] : checks::check_verdicts(sample.report.findings))
        json.member(check, name_of(verdict));
    std::string line = json.end_object().end_object().finish();
    // Two objects become one: ours loses its closing brace, and the status its opening one.
    line.resize(line.rfind('}'));
    return line.append(",").append(render::status_json(sample.snapshot(), sample.gpus), 1);
}

std::string record_line(const EventRecord& record, std::string_view host) {
    JsonWriter json;
    json.begin_object().member("type", record.event).member("schema", 1).member("host", host);
    json.member("time", format_time(record.time));
    for (const Attribute& attribute : record.attributes) {
        json.key(attribute.key);
        std::visit(
            [&]<class T>(const T& value) {
                if constexpr (std::is_same_v<T, std::monostate>) {
                    json.null();
                } else {
                    json.value(value);
                }
            },
            attribute.value);
    }
    return json.end_object().finish();
}

} // namespace gpuward::exporter
