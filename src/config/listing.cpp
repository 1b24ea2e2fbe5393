#include "config/listing.hpp"

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "config/values.hpp"

namespace gpuward::config {
namespace {

/// Writes keys in order, with a heading wherever the table changes.
class TomlWriter {
public:
    /// Returns the key's own name.
    std::string_view enter(std::string_view path) {
        const std::size_t dot = path.rfind('.');
        if (dot == std::string_view::npos) return path;
        if (path.substr(0, dot) != table_) {
            table_ = path.substr(0, dot);
            text += fmt::format("\n[{}]\n", table_);
        }
        return path.substr(dot + 1);
    }

    void add(std::string_view path, const std::optional<std::string>& value) {
        const std::string_view name = enter(path);
        text += value ? fmt::format("{} = {}\n", name, *value) : fmt::format("# {} is not set\n", name);
    }

    std::string text;

private:
    std::string table_;
};

Settings with_override(const ModelOverride& entry, const Key& key) {
    Settings settings;
    static_cast<void>(assign(settings, key, entry.value)); // it was tried when the file was read
    return settings;
}

std::string comment_lines(std::string_view text) {
    const std::string wrapped = wrap(text, 0, 78);
    std::string lines;
    for (const std::string_view line : split_lines(wrapped)) lines += fmt::format("# {}\n", line);
    return lines;
}

} // namespace

std::string settings_toml(const Settings& settings) {
    TomlWriter out;
    out.text = settings.file.empty() ? fmt::format("# The defaults: there is no {}.\n", default_file)
                                     : fmt::format("# From {} and the defaults.\n", printable(settings.file));
    for (const Key* key : all_keys()) out.add(key->name, value_text(settings, *key));
    for (const ModelOverride& entry : settings.models) {
        const Key& key = *find_key(entry.key);
        out.add("models." + toml_string(entry.model) + entry.key.substr(entry.key.find('.')),
                value_text(with_override(entry, key), key).value_or("\"\""));
    }
    return out.text;
}

std::string settings_json(const Settings& settings) {
    JsonWriter json;
    json.begin_object().member("schema", 1);
    json.member("file", settings.file.empty() ? std::nullopt : std::optional(settings.file));
    json.key("settings").begin_object();
    for (const Key* key : all_keys()) write_value(json.key(key->name), settings, *key);
    json.end_object().key("models").begin_array();
    for (const ModelOverride& entry : settings.models) {
        const Key& key = *find_key(entry.key);
        json.begin_object().member("model", entry.model).member("key", entry.key);
        write_value(json.key("value"), with_override(entry, key), key);
        json.end_object();
    }
    return json.end_array().end_object().finish();
}

std::string keys_toml() {
    const Settings defaults;
    TomlWriter out;
    for (const Key* key : all_keys()) {
        const std::string_view name = out.enter(key->name);
        const std::string kind =
            key->choices.empty() ? std::string(type_of(*key)) : join(split(key->choices, '|'), ", ");
        out.text += comment_lines(fmt::format("{} ({})", key->help, kind));
        out.text += fmt::format("#{} = {}\n", name, value_text(defaults, *key).value_or("..."));
    }
    return out.text;
}

std::string keys_json() {
    const Settings defaults;
    JsonWriter json;
    json.begin_object().member("schema", 1).key("keys").begin_array();
    for (const Key* key : all_keys()) {
        json.begin_object().member("name", key->name).member("type", type_of(*key));
        json.member("default", value_text(defaults, *key)).member("choices", split(key->choices, '|'));
        json.member("help", key->help).end_object();
    }
    return json.end_array().end_object().finish();
}

} // namespace gpuward::config
