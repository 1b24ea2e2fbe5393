#include "compat/gcm/parameters.hpp"

#include <algorithm>
#include <array>

#include "args/arguments.hpp"
#include "args/help.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"

namespace gpuward::gcm {
namespace {

std::string key_of(const Parameter& parameter) {
    std::string key(parameter.key.empty() ? parameter.option.name : parameter.key);
    std::replace(key.begin(), key.end(), '-', '_');
    return key;
}

std::optional<bool> truth_of(std::string_view text) {
    const auto is_it = [word = to_lower(trim(text))](const char* spelling) { return word == spelling; };
    if (std::ranges::any_of(std::array{"1", "true", "t", "yes", "y", "on"}, is_it)) return true;
    if (std::ranges::any_of(std::array{"0", "false", "f", "no", "n", "off"}, is_it)) return false;
    return std::nullopt;
}

Result<> check_value(const Parameter& parameter, std::string_view value) {
    const auto wrong = [&](std::string_view wanted) {
        return fail_usage("--{}: '{}' is not {}", parameter.option.name, value, wanted);
    };
    const auto choices = args::choices_of(parameter.option);
    if (!choices.empty() && std::count(choices.begin(), choices.end(), value) == 0)
        return wrong("one of " + join(choices, ", "));
    if (parameter.kind == Kind::count && parse_unsigned(value).value_or(UINT64_MAX) > 1ULL << 40)
        return wrong("a whole number");
    if (parameter.kind == Kind::number && parse_decimal(value).value_or(-1) < 0) return wrong("a number of 0 or more");
    if (parameter.kind == Kind::boolean && !truth_of(value)) return wrong("true or false");
    return {};
}

} // namespace

std::vector<std::string> values_in_file(const config::Toml* table, std::string_view key) {
    const config::Toml* entry = table != nullptr ? table->find(key) : nullptr;
    if (entry == nullptr) return {};
    if (!entry->is(config::Toml::Kind::array)) return {entry->text};
    return mapped(entry->items, &config::Toml::text);
}

std::vector<args::Option> options_of(std::span<const Parameter> parameters) {
    std::vector<args::Option> options;
    for (const Parameter& parameter : parameters) options.push_back(parameter.option);
    return options;
}

Result<Values> Values::read(std::span<const Parameter> parameters, std::span<const std::string_view> positionals,
                            std::span<const std::string> words, const config::Toml* table) {
    const auto options = options_of(parameters);
    const auto typed = args::parse({.operands = args::Operands::words, .options = options}, {}, words);
    if (!typed) return pass_on(typed);
    if (typed->operands.size() > positionals.size())
        return fail_usage("unexpected argument '{}'", typed->operands.back());

    Values result;
    for (std::size_t at = 0; at < positionals.size(); ++at) {
        auto& values = result.values_[std::string(positionals[at])];
        values =
            at < typed->operands.size() ? std::vector{typed->operands[at]} : values_in_file(table, positionals[at]);
        if (values.empty())
            return fail_usage("the {} is missing, from the command line and the config file", positionals[at]);
    }
    for (const auto& [name, value] : typed->options) {
        const Parameter& parameter = *std::ranges::find(parameters, name, [](auto& each) { return each.option.name; });
        const std::string_view flag_value = parameter.sets.empty() ? "true" : parameter.sets;
        result.values_[key_of(parameter)].emplace_back(parameter.option.value.empty() ? flag_value : value);
    }
    for (const Parameter& parameter : parameters) {
        auto& values = result.values_[key_of(parameter)];
        if (values.empty()) values = values_in_file(table, key_of(parameter));
        if (values.empty() && !parameter.fallback.empty()) values.emplace_back(parameter.fallback);
        for (const std::string& value : values) {
            if (const auto checked = check_value(parameter, value); !checked) return pass_on(checked);
        }
    }
    return result;
}

const std::vector<std::string>& Values::list(std::string_view key) const {
    static const std::vector<std::string> none;
    const auto found = values_.find(key);
    return found != values_.end() ? found->second : none;
}

std::optional<double> Values::number(std::string_view key) const {
    return parse_decimal(text(key));
}

bool Values::is_on(std::string_view key) const {
    return truth_of(text(key)).value_or(false);
}

} // namespace gpuward::gcm
