#include <algorithm>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "compat/nvidia_smi/nvidia_query.hpp"
#include "model/process_query.hpp"
#include "render/csv.hpp"
#include "render/table.hpp"

namespace gpuward::fuzz {

void fuzz_shown_text(std::string_view input) {
    const std::vector<std::string> words{std::string(input)};
    const std::size_t width = 8 + input.size() % 64;
    render::Table table({{"", false, 4}});
    table.add_row({words.front()});
    const std::string line = table.lines({.width = width}, false).front().text({});
    if (display_width(line) > width) __builtin_trap();

    const std::string cell = render::csv_text(input);
    const auto is_control = [](char c) { return static_cast<unsigned char>(c) < ' '; };
    if (std::ranges::any_of(line + cell, is_control) || cell.find_first_of("=+-@") == 0) __builtin_trap();

    static_cast<void>(parse_sort_key(input));
    static_cast<void>(nvidia_smi::NvidiaQuery::parse(nvidia_smi::query_subjects().front(), words, {}));
}

} // namespace gpuward::fuzz
