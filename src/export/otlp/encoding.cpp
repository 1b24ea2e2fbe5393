#include "export/otlp/encoding.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/safe_text.hpp"

namespace gpuward::exporter {
namespace {

using Message = protozero::pbf_writer;
using Tag = protozero::pbf_tag_type;

// Field numbers. Metrics and logs are wrapped alike: request, resource, scope, item.
namespace request_field {
constexpr Tag resources = 1, resource = 1, scopes = 2, resource_attributes = 1, scope = 1, items = 2;
constexpr Tag scope_name = 1, scope_version = 2;
} // namespace request_field
namespace value_field {
constexpr Tag key = 1, value = 2, text = 1, boolean = 2, integer = 3, decimal = 4, array = 5, array_items = 1;
}
namespace metric_field {
constexpr Tag name = 1, description = 2, unit = 3, gauge = 5, sum = 7, points = 1, temporality = 2, monotonic = 3;
constexpr Tag start_time = 2, time = 3, as_double = 4, as_int = 6, attributes = 7;
constexpr int cumulative = 2;
} // namespace metric_field
namespace log_field {
constexpr Tag time = 1, severity = 2, severity_text = 3, body = 5, attributes = 6, observed_time = 11, event = 12;
}
namespace reply_field {
constexpr Tag partial_success = 1, rejected = 1, message = 2;
}

std::uint64_t unix_nanoseconds(WallTime time) {
    return static_cast<std::uint64_t>(std::chrono::nanoseconds(time.time_since_epoch()).count());
}

/// A receiver refuses a whole request for one string that is not UTF-8.
void add_text(Message& message, Tag tag, std::string_view text) {
    message.add_string(tag, valid_utf8(text));
}

void add_value(Message& parent, Tag tag, const AttributeValue& value) {
    Message any(parent, tag);
    if (const auto* text = std::get_if<std::string>(&value)) add_text(any, value_field::text, *text);
    if (const auto* flag = std::get_if<bool>(&value)) any.add_bool(value_field::boolean, *flag);
    if (const auto* whole = std::get_if<std::int64_t>(&value)) any.add_int64(value_field::integer, *whole);
    if (const auto* decimal = std::get_if<double>(&value)) any.add_double(value_field::decimal, *decimal);
    if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
        std::string items; // written separately, because protozero leaves out a nested message that stays empty
        Message array(items);
        for (const std::string& item : *list) add_value(array, value_field::array_items, item);
        any.add_message(value_field::array, items);
    }
}

void add_attributes(Message& parent, Tag tag, const Attributes& attributes) {
    for (const Attribute& attribute : attributes) {
        if (std::holds_alternative<std::monostate>(attribute.value)) continue;
        Message pair(parent, tag);
        add_text(pair, value_field::key, attribute.key);
        add_value(pair, value_field::value, attribute.value);
    }
}

template <class AddItems>
std::string encode_request(const OtlpSource& source, const AddItems& add_items) {
    std::string bytes;
    {
        Message request(bytes);
        Message resources(request, request_field::resources);
        {
            Message resource(resources, request_field::resource);
            add_attributes(resource, request_field::resource_attributes, source.resource);
        }
        Message scopes(resources, request_field::scopes);
        {
            Message scope(scopes, request_field::scope);
            add_text(scope, request_field::scope_name, source.scope);
            if (!source.scope_version.empty()) add_text(scope, request_field::scope_version, source.scope_version);
        }
        add_items(scopes);
    }
    return bytes;
}

void add_metric(Message& scope, const Metric& metric, WallTime start, WallTime time) {
    Message item(scope, request_field::items);
    add_text(item, metric_field::name, metric.name);
    if (!metric.description.empty()) add_text(item, metric_field::description, metric.description);
    if (!metric.unit.empty()) add_text(item, metric_field::unit, metric.unit);

    const bool is_sum = metric.instrument != Instrument::gauge;
    Message data(item, is_sum ? metric_field::sum : metric_field::gauge);
    for (const Point& point : metric.points) {
        Message entry(data, metric_field::points);
        if (is_sum) entry.add_fixed64(metric_field::start_time, unix_nanoseconds(std::min(start, time)));
        entry.add_fixed64(metric_field::time, unix_nanoseconds(time));
        if (const auto* whole = std::get_if<std::int64_t>(&point.value)) {
            entry.add_sfixed64(metric_field::as_int, *whole);
        } else {
            entry.add_double(metric_field::as_double, std::get<double>(point.value));
        }
        add_attributes(entry, metric_field::attributes, point.attributes);
    }
    if (is_sum) data.add_enum(metric_field::temporality, metric_field::cumulative);
    if (metric.instrument == Instrument::counter) data.add_bool(metric_field::monotonic, true);
}

std::string_view severity_text(RecordSeverity severity) {
    return severity == RecordSeverity::error ? "ERROR" : severity == RecordSeverity::warn ? "WARN" : "INFO";
}

void add_log(Message& scope, const EventRecord& record) {
    Message item(scope, request_field::items);
    item.add_fixed64(log_field::time, unix_nanoseconds(record.time));
    item.add_enum(log_field::severity, static_cast<int>(record.severity));
    add_text(item, log_field::severity_text, severity_text(record.severity));
    add_value(item, log_field::body, record.body);
    add_attributes(item, log_field::attributes, record.attributes);
    item.add_fixed64(log_field::observed_time, unix_nanoseconds(record.time));
    if (!record.event.empty()) add_text(item, log_field::event, record.event);
}

/// The first field with this number and type, ready to be read.
std::optional<protozero::pbf_reader> find_field(std::string_view bytes, Tag tag, protozero::pbf_wire_type type) {
    try {
        protozero::pbf_reader reader(bytes.data(), bytes.size());
        if (!reader.next(tag, type)) return std::nullopt;
        protozero::pbf_reader(reader).skip(); // throws here, and not in the caller, if the value is cut short
        return reader;
    } catch (const protozero::exception&) {
        return std::nullopt;
    }
}

std::string find_bytes(std::string_view bytes, Tag tag) {
    auto field = find_field(bytes, tag, protozero::pbf_wire_type::length_delimited);
    return field ? field->get_string() : std::string();
}

} // namespace

std::string encode_metrics(const OtlpSource& source, std::span<const Metric> metrics, WallTime start, WallTime time) {
    return encode_request(source, [&](Message& scope) {
        for (const Metric& metric : metrics) {
            if (!metric.points.empty()) add_metric(scope, metric, start, time);
        }
    });
}

std::string encode_logs(const OtlpSource& source, std::span<const EventRecord> records) {
    return encode_request(source, [&](Message& scope) {
        for (const EventRecord& record : records) add_log(scope, record);
    });
}

PartialSuccess decode_partial_success(std::string_view body) {
    const std::string inner = find_bytes(body, reply_field::partial_success);
    auto rejected = find_field(inner, reply_field::rejected, protozero::pbf_wire_type::varint);
    return {rejected ? rejected->get_int64() : 0, find_bytes(inner, reply_field::message)};
}

std::string decode_status_message(std::string_view body) {
    return find_bytes(body, reply_field::message);
}

} // namespace gpuward::exporter
