#include "config/gres.hpp"

#include <algorithm>
#include <cerrno>

#include "base/environment.hpp"
#include "base/host_list.hpp"
#include "base/text.hpp"
#include "model/snapshot.hpp"

namespace gpuward::config {
namespace {

class GresReader {
public:
    explicit GresReader(std::string_view node) : node_(node) {}

    Result<> read_line(std::string_view text) {
        const auto parsed = SlurmLine::parse(text);
        if (!parsed) return pass_on(parsed);
        const SlurmLine& line = *parsed;
        const bool for_some_nodes = !line["nodename"].empty();
        if (for_some_nodes) {
            const auto applies = line.names_node(node_);
            if (!applies) return pass_on(applies);
            if (!*applies) return {};
        }
        // Slurm ignores an AutoDetect within a Name line.
        if (line.first_key() != "name") note_autodetect(to_lower(line["autodetect"]), for_some_nodes);
        // Passing over a line whose Name is mistyped would leave its GPUs out of the count.
        if (contains(line["name"], "=")) return fail("Name must be one word, such as gpu, not '{}'", line["name"]);
        const std::string name = to_lower(line["name"]);
        if (name.empty() && line.has("file")) return fail("a line with File needs a Name, such as Name=gpu");
        if (name != "gpu" && name != "dcu") return {};
        return add_gpus(line, name, for_some_nodes ? own_gpus_ : gres_.gpus);
    }

    Gres finish(const std::string& file) {
        gres_.file = file;
        gres_.gpus.insert(gres_.gpus.end(), own_gpus_.begin(), own_gpus_.end());
        // A site may offer the same devices under both names.
        const std::vector<GresGpu> all = gres_.gpus;
        std::erase_if(gres_.gpus, [&](const GresGpu& one) {
            return one.resource != "gpu" && std::ranges::any_of(all, [&](const GresGpu& other) {
                       return other.resource == "gpu" && other.files == one.files;
                   });
        });
        return std::move(gres_);
    }

private:
    /// The node's own line wins over the one for all nodes.
    void note_autodetect(const std::string& method, bool for_this_node) {
        if (method.empty() || (own_autodetect_ && !for_this_node)) return;
        own_autodetect_ = for_this_node;
        gres_.autodetect = method == "off" ? "" : method;
    }

    Result<> add_gpus(const SlurmLine& line, const std::string& resource, std::vector<GresGpu>& gpus) {
        const std::string type(line["type"]);
        const std::string_view several = line["multiplefiles"];
        const std::string_view list = !several.empty() ? several : line[line.has("file") ? "file" : "files"];
        if (list.empty()) {
            const std::string_view written = line.has("count") ? line["count"] : "1";
            const auto count = parse_unsigned(written);
            if (!count) return fail("Count must be a whole number, not '{}'", written);
            gres_.without_file += std::min<std::uint64_t>(*count, gpu_limit);
            return {};
        }
        auto files = expand_host_list(list);
        if (!files) return pass_on(files);
        if (files->empty()) return fail("'{}' names no file", list);
        if (!several.empty()) {
            gpus.push_back({std::move(*files), type, resource});
        } else {
            for (std::string& file : *files) gpus.push_back({{std::move(file)}, type, resource});
        }
        if (gres_.gpus.size() + own_gpus_.size() > gpu_limit) return fail("more than {} GPUs", gpu_limit);
        return {};
    }

    std::string_view node_;
    Gres gres_;
    std::vector<GresGpu> own_gpus_; // of lines with a NodeName
    bool own_autodetect_ = false;
};

std::vector<std::string> usual_gres_files(const os::Folder& root) {
    const auto slurm_conf = root.is_machine() ? own_variable("SLURM_CONF") : std::nullopt;
    if (slurm_conf && slurm_conf->starts_with('/')) return {path_beside(*slurm_conf, "gres.conf")};
    // Without config files of its own, slurmd keeps the controller's in /run/slurm/conf.
    return {"/etc/slurm/gres.conf", "/etc/slurm-llnl/gres.conf", "/run/slurm/conf/gres.conf"};
}

} // namespace

Result<Gres> parse_gres(std::string_view text, const std::string& file, std::string_view node,
                        const TextSource& included) {
    GresReader reader(node);
    const auto done =
        read_slurm_file(text, file, included, [&](std::string_view line) { return reader.read_line(line); });
    if (!done) return pass_on(done);
    return reader.finish(file);
}

Result<std::optional<Gres>> load_gres(const os::Folder& root, const std::string& file, std::string_view node) {
    const TextSource read = slurm_files_in(file.empty() ? &root : nullptr);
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
