#include "compat/gcm/sink.hpp"

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "compat/gcm/log.hpp"
#include "os/files.hpp"

namespace gpuward::gcm {
namespace {

template <class T>
void write_if_held(JsonWriter& json, const exporter::Attribute& field) {
    const T* value = std::get_if<T>(&field.value);
    if (value == nullptr) return;
    if constexpr (std::is_same_v<T, double>) {
        // With its point, so that a reader takes it for a float.
        const std::string number = fmt::format("{}", *value);
        json.key(field.key).raw(parse_signed(number) ? number + ".0" : number);
    } else {
        json.member(field.key, *value);
    }
}

template <class... Types>
void write_fields_of_types(JsonWriter& json, const Record& record) {
    json.begin_object();
    for (const exporter::Attribute& field : record) (write_if_held<Types>(json, field), ...);
    json.end_object();
}

class NoSink final : public Sink {
    void write(RecordType /*type*/, std::span<const Record> /*records*/, WallTime /*time*/) override {}
};

class StdoutSink final : public Sink {
    void write(RecordType /*type*/, std::span<const Record> records, WallTime /*time*/) override {
        JsonWriter json;
        json.begin_array();
        for (const Record& record : records) write_fields_of_types<std::int64_t, double, std::string>(json, record);
        os::print(json.end_array().finish());
    }

    bool finish() override { return os::print_failure() == 0; }
};

class FileSink final : public Sink {
public:
    explicit FileSink(std::unique_ptr<exporter::Destination> file) : file_(std::move(file)) {}

    void write(RecordType /*type*/, std::span<const Record> records, WallTime /*time*/) override {
        const std::atomic<bool> never{false};
        for (const Record& record : records) {
            JsonWriter json;
            write_fields_of_types<std::int64_t>(json.begin_object().key("int"), record);
            write_fields_of_types<double>(json.key("double"), record);
            write_fields_of_types<std::string>(json.key("normal"), record);
            const auto delivery = file_->deliver(json.key("tags").raw("{}").end_object().finish(), never);
            if (delivery.outcome != exporter::DeliveryResult::done && std::exchange(complete_, false)) {
                os::tell(delivery.problem);
            }
        }
    }

    bool finish() override { return complete_; }

private:
    std::unique_ptr<exporter::Destination> file_;
    bool complete_ = true;
};

} // namespace

Result<std::unique_ptr<Sink>> open_sink(const Values& values) {
    const std::string name = values.text("sink");
    if (name == "do_nothing") return std::make_unique<NoSink>();
    if (name == "stdout") return std::make_unique<StdoutSink>();
    auto options = parse_sink_options(values.list("sink_opts"));
    if (!options) return pass_on(options);
    if (name == "otel") return open_otel_sink(*options);
    if (name != "file")
        return fail_usage("there is no sink '{}'; the sinks are do_nothing, stdout, file and otel", name);
    const std::string& path = (*options)["file_path"];
    if (path.empty()) return fail_usage("the file sink needs -o file_path=PATH");
    auto file = open_rotated_file(path);
    if (!file) return pass_on(file);
    return std::make_unique<FileSink>(std::move(*file));
}

} // namespace gpuward::gcm
