#include "sources/smi/output.hpp"

#include <algorithm>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "model/snapshot.hpp"

namespace gpuward::sources::smi {
namespace {

constexpr std::size_t longest_excerpt = 200;

bool opens_json(std::string_view text) {
    if (!text.starts_with('{') && !text.starts_with('[')) return false;
    const std::size_t next = text.find_first_not_of(" \t\r\n", 1);
    return next == std::string_view::npos || contains(text[0] == '{' ? "\"}" : "{]", text.substr(next, 1));
}

} // namespace

std::string excerpt(std::string_view output) {
    const std::string start = strip_terminal_codes(trim(output).substr(0, 16 * KiB));
    std::vector<std::string_view> words = split_words(start);
    std::erase_if(words, [](std::string_view word) { return word.find_first_not_of("=-") == std::string_view::npos; });
    return words.empty() ? "nothing"
                         : fmt::format("\"{}\"", fit_width(printable(join(words, " ")), longest_excerpt, "..."));
}

Failure unknown_shape(std::string_view output) {
    if (trim(output).empty()) return fail("it printed nothing");
    return fail("it printed {}, which is in no form that gpuward knows", excerpt(output));
}

Result<std::vector<Json>> json_documents(std::string_view text) {
    constexpr std::size_t most_documents = 2 * gpu_limit;
    std::vector<Json> documents;
    while (!text.empty() && documents.size() < most_documents) {
        text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
        if (!opens_json(text)) {
            take_line(text);
            continue;
        }
        std::string_view rest;
        auto document = parse_json(text, &rest);
        if (!document) return fail("it printed {}, which is broken JSON: {}", excerpt(text), document.error().message);
        documents.push_back(std::move(*document));
        text = rest;
    }
    return documents;
}

} // namespace gpuward::sources::smi
