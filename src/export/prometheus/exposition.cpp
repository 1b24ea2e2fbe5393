#include "export/prometheus/exposition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/safe_text.hpp"

namespace gpuward::exporter {
namespace {

/// The bytes of the control character that valid UTF-8 starts with, or 0. U+0080 to U+009F take two.
std::size_t control_length(std::string_view text) {
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
    if (byte(0) < ' ' || byte(0) == 0x7f) return 1;
    return text.size() > 1 && byte(0) == 0xc2 && byte(1) < 0xa0 ? 2 : 0;
}

void append_escaped(std::string& out, std::string_view text, bool in_quotes) {
    while (!text.empty()) {
        const char c = text.front();
        const std::size_t control = control_length(text);
        text.remove_prefix(std::max<std::size_t>(control, 1));
        if (c == '\n') {
            out += "\\n";
        } else if (control > 0) {
            out += "\uFFFD"; // the format has no escape for these, and people read it in terminals
        } else {
            if (c == '\\' || (c == '"' && in_quotes)) out += '\\';
            out += c;
        }
    }
}

} // namespace

Labels& Labels::add(std::string_view name, std::string_view value) {
    if (!text_.empty()) text_ += ',';
    text_.append(name).append("=\"");
    append_escaped(text_, valid_utf8(value), true);
    text_ += '"';
    return *this;
}

Exposition& Exposition::family(std::string_view name, Type type, std::string_view help) {
    const char* type_name = type == Type::gauge ? "gauge" : type == Type::counter ? "counter" : "untyped";
    name_ = name;
    unwritten_header_.assign("# HELP ").append(name).append(" ");
    append_escaped(unwritten_header_, help, false);
    unwritten_header_.append("\n# TYPE ").append(name).append(" ").append(type_name).append("\n");
    return *this;
}

void Exposition::add(const Labels& labels, std::optional<double> value) {
    if (!value || !std::isfinite(*value)) return;
    text_.append(unwritten_header_).append(name_);
    unwritten_header_.clear();
    if (!labels.text().empty()) text_.append("{").append(labels.text()).append("}");
    text_.append(fmt::format(" {}\n", *value));
}

} // namespace gpuward::exporter
