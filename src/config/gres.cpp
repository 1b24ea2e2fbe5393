#include "config/gres.hpp"

#include <algorithm>
#include <cerrno>
#include <map>

#include "base/environment.hpp"
#include "base/host_list.hpp"
#include "base/text.hpp"
#include "model/snapshot.hpp"
#include "os/files.hpp"

namespace gpuward::config {
namespace {

constexpr int include_limit = 32;

/// By lower-case key.
using GresLine = std::map<std::string, std::string, std::less<>>;

/// The next line without its comment, joined to those that a backslash continues it on.
std::string take_logical_line(std::string_view& text, int& number) {
    std::string joined;
    while (!text.empty()) {
        std::string_view line = take_line(text);
        ++number;
        line = take_until(line, '#');
        line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
        const bool continues = line.ends_with('\\');
        joined += line.substr(0, line.size() - (continues ? 1 : 0));
        if (!continues) break;
    }
    return joined;
}

Result<GresLine> parse_pairs(std::string_view line) {
    GresLine pairs;
    while (!(line = trim(line)).empty()) {
        const bool has_equals = contains(line, "=");
        const std::vector<std::string_view> before = split_words(take_until(line, '='));
        if (before.empty()) return fail("expected KEY=VALUE, not '='");
        if (!has_equals || before.size() > 1) return fail("expected KEY=VALUE, not '{}'", before.front());
        line = trim(line);
        const bool quoted = line.starts_with('"');
        if (quoted) line.remove_prefix(1);
        if (quoted && !contains(line, "\"")) return fail("the value of {} has no closing quote", before.front());
        pairs[to_lower(before.front())] = quoted ? take_until(line, '"') : take_word(line);
    }
    return pairs;
}

std::string_view value_in(const GresLine& line, std::string_view key) {
    const auto found = line.find(key);
    return found == line.end() ? std::string_view() : found->second;
}

std::string folder_of(std::string_view path) {
    return std::string(path.substr(0, path.rfind('/') + 1));
}

class GresReader {
public:
    GresReader(std::string_view node, const IncludedText& included) : node_(node), included_(included) {}

    Result<> read(std::string_view text, const std::string& file) {
        text = strip_byte_order_mark(text);
        for (int number = 0; !text.empty();) {
            const std::string line = take_logical_line(text, number);
            if (auto done = read_line(line, file); !done) return fail("{}:{}: {}", file, number, done.error().message);
        }
        return {};
    }

    Gres gres;

private:
    Result<> read_line(std::string_view line, const std::string& file) {
        std::string_view rest = line;
        if (equal_ignoring_case(take_word(rest), "include")) return include(trim(rest), file);
        const auto pairs = parse_pairs(line);
        if (!pairs) return pass_on(pairs);
        const std::string_view nodes = value_in(*pairs, "nodename");
        if (!nodes.empty()) {
            const auto names = expand_host_list(nodes);
            if (!names) return pass_on(names);
            if (std::find(names->begin(), names->end(), node_) == names->end()) return {};
        }
        note_autodetect(to_lower(value_in(*pairs, "autodetect")), !nodes.empty());
        // Passing over a line whose Name is mistyped would leave its GPUs out of the count.
        const std::string_view name = value_in(*pairs, "name");
        if (contains(name, "=")) return fail("Name must be one word, such as gpu, not '{}'", name);
        if (name.empty() && pairs->contains("file")) return fail("a line with File needs a Name, such as Name=gpu");
        return equal_ignoring_case(name, "gpu") ? add_gpus(*pairs) : Result<>();
    }

    Result<> include(std::string_view path, const std::string& from) {
        if (++includes_ > include_limit) return fail("more than {} Include lines", include_limit);
        const std::string file = (path.starts_with('/') ? "" : folder_of(from)) + std::string(path);
        const auto text = included_(file);
        return text ? read(*text, file) : pass_on(text);
    }

    /// The node's own line wins over the one for all nodes.
    void note_autodetect(const std::string& method, bool for_this_node) {
        if (method.empty() || (own_autodetect_ && !for_this_node)) return;
        own_autodetect_ = for_this_node;
        gres.autodetect = method == "off" ? "" : method;
    }

    Result<> add_gpus(const GresLine& line) {
        const std::string type(value_in(line, "type"));
        const std::string_view several = value_in(line, "multiplefiles");
        const std::string_view list =
            !several.empty() ? several : value_in(line, line.contains("file") ? "file" : "files");
        if (list.empty()) {
            const std::string_view written = line.contains("count") ? value_in(line, "count") : "1";
            const auto count = parse_unsigned(written);
            if (!count) return fail("Count must be a whole number, not '{}'", written);
            gres.without_file += std::min<std::uint64_t>(*count, gpu_limit);
            return {};
        }
        auto files = expand_host_list(list);
        if (!files) return pass_on(files);
        if (!several.empty()) {
            gres.gpus.push_back({std::move(*files), type});
        } else {
            for (std::string& file : *files) gres.gpus.push_back({{std::move(file)}, type});
        }
        if (gres.gpus.size() > gpu_limit) return fail("more than {} GPUs", gpu_limit);
        return {};
    }

    std::string_view node_;
    const IncludedText& included_;
    int includes_ = 0;
    bool own_autodetect_ = false;
};

std::vector<std::string> usual_gres_files(const os::Folder& root) {
    const auto slurm_conf = root.is_machine() ? own_variable("SLURM_CONF") : std::nullopt;
    if (slurm_conf && slurm_conf->starts_with('/')) return {folder_of(*slurm_conf) + "gres.conf"};
    // Without config files of its own, slurmd keeps the controller's in /run/slurm/conf.
    return {"/etc/slurm/gres.conf", "/etc/slurm-llnl/gres.conf", "/run/slurm/conf/gres.conf"};
}

} // namespace

Result<Gres> parse_gres(std::string_view text, const std::string& file, std::string_view node,
                        const IncludedText& included) {
    GresReader reader(node, included);
    if (auto done = reader.read(text, file); !done) return pass_on(done);
    reader.gres.file = file;
    return std::move(reader.gres);
}

Result<std::optional<Gres>> load_gres(const os::Folder& root, const std::string& file, std::string_view node) {
    const IncludedText read = [&](const std::string& path) -> Result<std::string> {
        if (!file.empty()) return os::read_user_text(path, os::kernel_file_limit);
        auto text = root.read(std::string_view(path).substr(1), os::ReadMode::to_end);
        if (!text) return fail_system(text.error(), "cannot read " + path);
        return std::move(*text);
    };
    for (const std::string& path : file.empty() ? usual_gres_files(root) : std::vector{file}) {
        const auto text = read(path);
        if (!text && file.empty() && text.error().system_code == ENOENT) continue;
        if (!text) return pass_on(text);
        auto gres = parse_gres(*text, path, node, read);
        if (!gres) return pass_on(gres);
        return std::optional(std::move(*gres));
    }
    return std::optional<Gres>();
}

std::string slurm_node_name(std::string_view host) {
    const std::string_view given = own_variable("SLURMD_NODENAME").value_or("");
    return std::string(given.empty() ? take_until(host, '.') : given);
}

} // namespace gpuward::config
