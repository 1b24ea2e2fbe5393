#include "export/percent_encoding.hpp"

#include <cctype>

#include "base/text.hpp"

namespace gpuward::exporter {

std::string percent_decoded(std::string_view text) {
    const auto is_hex = [&](std::size_t at) {
        return at < text.size() && std::isxdigit(static_cast<unsigned char>(text[at])) != 0;
    };
    std::string decoded;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '%' && is_hex(at + 1) && is_hex(at + 2)) {
            decoded += static_cast<char>(parse_unsigned(text.substr(at + 1, 2), 16).value_or(0));
            at += 2;
        } else {
            decoded += text[at];
        }
    }
    return decoded;
}

} // namespace gpuward::exporter
