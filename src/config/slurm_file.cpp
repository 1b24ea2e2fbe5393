#include "config/slurm_file.hpp"

#include <algorithm>

#include "base/host_list.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "os/files.hpp"

namespace gpuward::config {
namespace {

constexpr std::size_t slurm_file_limit = 16 * MiB;
constexpr int include_depth_limit = 32;
constexpr int include_limit = 1024;

/// A line ends with LF, CRLF or CR.
std::string_view take_physical_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    return line;
}

/// The next line without its comment, joined to those that a backslash continues it on.
std::string take_logical_line(std::string_view& text, int& number) {
    std::string joined;
    while (!text.empty()) {
        std::string_view line = take_physical_line(text);
        ++number;
        line = take_until(line, '#');
        line = line.substr(0, line.find_last_not_of(" \t") + 1);
        const bool continues = line.ends_with('\\');
        joined += line.substr(0, line.size() - (continues ? 1 : 0));
        if (!continues) break;
    }
    return joined;
}

struct SlurmFileReader {
    Result<> read(std::string_view text, const std::string& file, int depth) {
        for (int number = 0; !text.empty();) {
            const std::string line = take_logical_line(text, number);
            std::string_view rest = line;
            const bool includes = equal_ignoring_case(take_word(rest), "include");
            const auto done = includes ? include(trim(rest), file, depth + 1) : take(trim(line));
            if (!done) return fail("{}:{}: {}", file, number, done.error().message);
        }
        return {};
    }

    Result<> include(std::string_view path, const std::string& from, int depth) {
        if (depth > include_depth_limit) return fail("more than {} Include lines in a chain", include_depth_limit);
        if (++includes_followed > include_limit) return fail("more than {} Include lines", include_limit);
        const std::string file = path.starts_with('/') ? std::string(path) : path_beside(from, path);
        const auto text = included(file);
        return text ? read(*text, file, depth) : pass_on(text);
    }

    const TextSource& included;
    const std::function<Result<>(std::string_view)>& take;
    int includes_followed = 0;
};

} // namespace

Result<SlurmLine> SlurmLine::parse(std::string_view text) {
    SlurmLine line;
    while (!(text = trim(text)).empty()) {
        const bool has_equals = contains(text, "=");
        const std::vector<std::string_view> before = split_words(take_until(text, '='));
        if (before.empty()) return fail("expected KEY=VALUE, not '='");
        if (!has_equals || before.size() > 1) return fail("expected KEY=VALUE, not '{}'", before.front());
        text = trim(text);
        const bool quoted = text.starts_with('"');
        if (quoted) text.remove_prefix(1);
        if (quoted && !contains(text, "\"")) return fail("the value of {} has no closing quote", before.front());
        const std::string key = to_lower(before.front());
        if (line.values_.empty()) line.first_key_ = key;
        line.values_[key] = quoted ? take_until(text, '"') : take_word(text);
    }
    return line;
}

std::string_view SlurmLine::operator[](std::string_view key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? std::string_view() : found->second;
}

Result<bool> SlurmLine::names_node(std::string_view node) const {
    const std::string_view list = (*this)["nodename"];
    if (contains(list, "=")) return fail("NodeName must be a list of nodes, not '{}'", list);
    return expand_host_list(list).map(
        [&](const std::vector<std::string>& names) { return std::ranges::find(names, node) != names.end(); });
}

TextSource slurm_files_in(const os::Folder* root) {
    return [root](const std::string& path) -> Result<std::string> {
        if (root == nullptr || root->is_machine()) return os::read_user_text(path, slurm_file_limit);
        auto text = root->read(std::string_view(path).substr(1), os::ReadMode::to_end);
        if (!text) return fail_system(text.error(), "cannot read " + path);
        return os::as_user_text(std::move(*text), path);
    };
}

Result<> read_slurm_file(std::string_view text, const std::string& file, const TextSource& included,
                         const std::function<Result<>(std::string_view line)>& take) {
    return SlurmFileReader{included, take}.read(text, file, 0);
}

std::string path_beside(std::string_view path, std::string_view name) {
    return std::string(path.substr(0, path.rfind('/') + 1)).append(name);
}

} // namespace gpuward::config
