#include <algorithm>

#include "base/text.hpp"
#include "config/values.hpp"

// From a TOML tree to Settings.
namespace gpuward::config {
namespace {

constexpr std::size_t override_limit = 4096;

/// The keys and tables directly inside the table `prefix`, which is empty or ends in a dot.
std::vector<std::string_view> names_inside(std::string_view prefix) {
    std::vector<std::string_view> names;
    for (const Key* key : all_keys()) {
        if (!key->name.starts_with(prefix)) continue;
        std::string_view rest = key->name.substr(prefix.size());
        const std::string_view name = take_until(rest, '.');
        if (names.empty() || names.back() != name) names.push_back(name);
    }
    if (prefix.empty()) names.emplace_back("models");
    return names;
}

std::string advice_for(std::string_view typed, std::string_view prefix) {
    const auto names = names_inside(prefix);
    if (const auto near = nearest_name(typed, names)) return fmt::format("did you mean \"{}\"?", *near);
    std::vector<std::string_view> homes;
    for (const Key* key : all_keys()) {
        const std::size_t at = key->name.find(fmt::format(".{}", typed));
        if (at == std::string_view::npos) continue;
        const std::string_view home = key->name.substr(0, key->name.find('.', at + 1));
        if (home.size() == at + 1 + typed.size() && (homes.empty() || homes.back() != home)) homes.push_back(home);
    }
    if (homes.size() == 1) return fmt::format("did you mean \"{}\"?", homes.front());
    return "valid names here are " + join(names, ", ");
}

class SettingsReader {
public:
    explicit SettingsReader(std::string_view file) { settings_.file = file; }

    Result<Settings> read(const Toml& top) {
        if (auto known = check_version(top); !known) return pass_on(known);
        if (auto done = read_table(top, "", ""); !done) return pass_on(done);
        std::ranges::stable_sort(settings_.models, [](const auto& left, const auto& right) {
            return left.model.size() < right.model.size();
        });
        return std::move(settings_);
    }

private:
    Failure mistake(const Toml& at, std::string_view what) const {
        return fail("{}:{}: {}", settings_.file, at.line, what);
    }

    /// Comes first, since a later format's keys would only confuse.
    Result<> check_version(const Toml& top) const {
        const Toml* version = top.find("version");
        if (version == nullptr || !version->is(Toml::Kind::integer)) return {};
        if (parse_signed(version->text) == format_version) return {};
        return mistake(*version, fmt::format("this gpuward reads version {} of the file, not version {}",
                                             format_version, version->text));
    }

    Result<> read_table(const Toml& table, const std::string& prefix, const std::string& model) {
        for (const Toml& member : table.items) {
            if (auto done = read_member(member, prefix, model); !done) return done;
        }
        return {};
    }

    Result<> read_member(const Toml& member, const std::string& prefix, const std::string& model) {
        const auto names = names_inside(prefix);
        if (std::ranges::count(names, member.key) == 0) {
            const std::string table = prefix.empty() ? "" : " in " + prefix.substr(0, prefix.size() - 1);
            return mistake(member, fmt::format("unknown {} {}{}; {}", member.is(Toml::Kind::table) ? "table" : "key",
                                               toml_string(member.key), model.empty() ? table : " for " + model,
                                               advice_for(member.key, prefix)));
        }
        const std::string name = prefix + member.key;
        if (const Key* key = find_key(name)) return read_value(*key, member, model);
        if (!member.is(Toml::Kind::table)) {
            return mistake(member, fmt::format("{0} must be a table: write [{0}] and put its keys below", name));
        }
        return name == "models" ? read_models(member) : read_table(member, name + ".", model);
    }

    Result<> read_value(const Key& key, const Toml& value, const std::string& model) {
        Settings trial;
        if (auto set = assign(model.empty() ? settings_ : trial, key, value); !set) {
            return mistake(value, fmt::format("{} {}", key.name, set.error().message));
        }
        if (settings_.read_timeout <= Seconds(0)) return mistake(value, "read_timeout must be more than 0");
        if (model.empty()) return {};
        if (key.name.starts_with("checks.gpu-count.")) {
            return mistake(value, "gpu-count judges the whole node, so it cannot be set for a model");
        }
        if (settings_.models.size() == override_limit) {
            return mistake(value, fmt::format("more than {} settings for models", override_limit));
        }
        settings_.models.push_back({model, std::string(key.name), value});
        return {};
    }

    Result<> read_models(const Toml& models) {
        for (const Toml& model : models.items) {
            if (!model.is(Toml::Kind::table) || trim(model.key).empty()) {
                return mistake(model, R"(name a model and a check, as in [models."MI300X".temperature])");
            }
            if (auto done = read_table(model, "checks.", std::string(trim(model.key))); !done) return done;
        }
        return {};
    }

    Settings settings_;
};

} // namespace

Result<Settings> parse_settings(std::string_view text, std::string_view file_name) {
    const auto top = parse_toml(text, file_name);
    if (!top) return pass_on(top);
    return SettingsReader(file_name).read(*top);
}

} // namespace gpuward::config
