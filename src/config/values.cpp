#include "config/values.hpp"

#include <limits>

#include "base/lists.hpp"
#include "base/rounding.hpp"
#include "base/text.hpp"

namespace gpuward::config {
namespace {

using ValueType = Toml::Kind;

constexpr std::size_t list_limit = 4096;

Failure wrong_type(std::string_view wanted, const Toml& value) {
    if (value.is(ValueType::string)) return fail("must be {}, not the text {}", wanted, toml_string(value.text));
    return fail("must be {}, not {}", wanted, value.text.empty() ? name_of(value.kind) : value.text);
}

bool is_number(const Toml& value) {
    return value.is(ValueType::integer) || value.is(ValueType::decimal);
}

Result<> read_into(bool& into, const Toml& value, const Key& /*key*/) {
    if (!value.is(ValueType::boolean)) return wrong_type("true or false", value);
    into = value.text == "true";
    return {};
}

template <std::signed_integral T>
Result<> read_into(T& into, const Toml& value, const Key& /*key*/) {
    const auto number = value.is(ValueType::integer) ? parse_unsigned(value.text) : std::nullopt;
    if (!number || *number > std::uint64_t{std::numeric_limits<T>::max()}) {
        return wrong_type("a whole number, 0 or more", value);
    }
    into = static_cast<T>(*number);
    return {};
}

Result<> check_bounds(double number, const Key& key, std::string_view unit = "") {
    if (number < key.least) return fail("must be at least {}{}", key.least, unit);
    if (number > key.most) return fail("may be up to {}{}", key.most, unit);
    return {};
}

Result<> read_into(double& into, const Toml& value, const Key& key) {
    const auto number = is_number(value) ? parse_decimal(value.text) : std::nullopt;
    if (!number || *number < 0) return wrong_type("a number, 0 or more", value);
    into = *number;
    return check_bounds(into, key);
}

Result<> read_into(std::uint64_t& into, const Toml& value, const Key& /*key*/) {
    const auto size = parse_size(value.text);
    if (!size) return wrong_type(R"(a size, such as "512MiB")", value);
    into = *size;
    return {};
}

Result<> read_into(Seconds& into, const Toml& value, const Key& key) {
    const auto duration = parse_duration(value.text);
    if (!duration) return wrong_type(R"(a duration, such as "30s" or "2h")", value);
    into = *duration;
    return check_bounds(into.count(), key, " s");
}

Result<> read_into(std::string& into, const Toml& value, const Key& key) {
    if (!value.is(ValueType::string)) return wrong_type("text in quotes", value);
    if (key.tidy != nullptr) return key.tidy(value.text).map([&](std::string text) { into = std::move(text); });
    if (key.choices.empty()) {
        into = value.text;
        return {};
    }
    const auto choices = split(key.choices, '|');
    for (const std::string_view choice : choices) {
        if (!equal_ignoring_case(choice, trim(value.text))) continue;
        into = choice;
        return {};
    }
    return fail("must be {}, not {}", join(choices, " or "), toml_string(value.text));
}

template <class T>
Result<> read_into(std::optional<T>& into, const Toml& value, const Key& key) {
    return read_into(into.emplace(), value, key);
}

template <class T>
Result<> read_into(std::vector<T>& into, const Toml& value, const Key& key) {
    if (!value.is(ValueType::array)) return wrong_type("a list in brackets", value);
    if (value.items.size() > list_limit) return fail("may have up to {} items", list_limit);
    into.clear();
    for (const Toml& item : value.items) {
        if (auto read = read_into(into.emplace_back(), item, key); !read) {
            return fail("has an item that {}", read.error().message);
        }
    }
    return {};
}

using Spelling = std::optional<std::string>;

template <class T>
Spelling spell(const T& plain) {
    return fmt::format("{}", plain);
}

Spelling spell(std::uint64_t size) {
    if (size != 0 && size % GiB == 0) return fmt::format("\"{}GiB\"", size / GiB);
    return size != 0 && size % MiB == 0 ? fmt::format("\"{}MiB\"", size / MiB) : std::to_string(size);
}

Spelling spell(Seconds duration) {
    for (const auto& [seconds, unit] : {std::pair(86400.0, 'd'), std::pair(3600.0, 'h')}) {
        const std::int64_t count = nearest_integer(duration.count() / seconds);
        if (count > 0 && static_cast<double>(count) * seconds == duration.count())
            return fmt::format("\"{}{}\"", count, unit);
    }
    return fmt::format("\"{}s\"", duration.count());
}

Spelling spell(const std::string& text) {
    return text.empty() ? Spelling() : toml_string(text);
}

template <class T>
Spelling spell(const std::optional<T>& maybe) {
    return maybe ? spell(*maybe) : Spelling();
}

template <class T>
Spelling spell(const std::vector<T>& list) {
    auto items = mapped(list, [&](const T& item) { return spell(item).value_or("\"\""); });
    return "[" + join(items, ", ") + "]";
}

template <class T>
void write_typed(JsonWriter& json, const T& value) {
    json.value(value);
}

void write_typed(JsonWriter& json, Seconds duration) {
    json.value(duration.count());
}

void write_typed(JsonWriter& json, const std::optional<Seconds>& duration) {
    json.value(duration ? std::optional(duration->count()) : std::nullopt);
}

void write_typed(JsonWriter& json, const std::string& text) {
    json.value(unless_empty(text));
}

/// For reading only.
Slot slot_of(const Settings& settings, const Key& key) {
    return key.slot(const_cast<Settings&>(settings));
}

Toml single_value(std::string_view text, bool is_text) {
    Toml value{.kind = ValueType::string, .text = std::string(trim(text))};
    if (is_text) return value;
    if (value.text == "true" || value.text == "false") value.kind = ValueType::boolean;
    if (parse_decimal(value.text)) value.kind = parse_signed(value.text) ? ValueType::integer : ValueType::decimal;
    return value;
}

} // namespace

Result<> assign(Settings& settings, const Key& key, const Toml& value) {
    return std::visit([&](auto* member) { return read_into(*member, value, key); }, key.slot(settings));
}

Toml value_from_text(const Key& key, std::string_view text) {
    const std::string_view type = type_of(key);
    if (!type.starts_with("list")) return single_value(text, type == "text");
    Toml list{.kind = ValueType::array};
    for (const std::string_view item : split(text, ','))
        list.items.push_back(single_value(item, type.ends_with("text")));
    return list;
}

std::optional<std::string> value_text(const Settings& settings, const Key& key) {
    return std::visit([](const auto* member) { return spell(*member); }, slot_of(settings, key));
}

void write_value(JsonWriter& json, const Settings& settings, const Key& key) {
    std::visit([&](const auto* member) { write_typed(json, *member); }, slot_of(settings, key));
}

std::string_view type_of(const Key& key) {
    constexpr std::string_view in_slot_order[] = {"boolean",  "integer", "integer",      "number",
                                                  "number",   "size",    "size",         "duration",
                                                  "duration", "text",    "list of text", "list of integers"};
    static_assert(std::size(in_slot_order) == std::variant_size_v<Slot>);
    Settings any;
    return in_slot_order[key.slot(any).index()];
}

std::string toml_string(std::string_view text) {
    std::string quoted = JsonWriter().value(text).finish(); // JSON's escapes are all TOML's too
    quoted.pop_back();
    return quoted;
}

} // namespace gpuward::config
