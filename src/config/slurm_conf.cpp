#include "config/slurm_conf.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "model/snapshot.hpp"

namespace gpuward::config {
namespace {

Result<std::vector<NodeResource>> resources_in(std::string_view list) {
    std::vector<NodeResource> resources;
    const std::string lower = to_lower(list);
    for (std::string_view item : split(lower, ',')) {
        std::vector<std::string_view> parts = split(take_until(item, '('), ':'); // sockets follow in brackets
        std::erase(parts, "no_consume");
        if (parts.empty() || (parts[0] != "gpu" && parts[0] != "dcu")) continue;
        const auto count = parse_unsigned(parts.back());
        if (count) parts.pop_back();
        if (parts.size() > 2 || count > gpu_limit) return fail("expected Gres=gpu:TYPE:COUNT, not '{}'", list);
        const NodeResource resource{std::string(parts[0]), std::string(parts.size() > 1 ? parts[1] : "")};
        auto known = std::ranges::find_if(resources, [&](const NodeResource& other) {
            return other.name == resource.name && other.type == resource.type;
        });
        if (known == resources.end()) known = resources.insert(known, resource);
        known->count += count.value_or(1);
        if (resources.size() > gpu_limit) return fail("more than {} types of GPU", gpu_limit);
    }
    return resources;
}

} // namespace

Result<std::vector<NodeResource>> parse_node_resources(std::string_view text, const std::string& file,
                                                       std::string_view node, const TextSource& included) {
    std::string cluster, default_gres;
    std::vector<NodeResource> resources;
    const auto read_line = [&](std::string_view words) -> Result<> {
        std::string_view value = words;
        const std::string key = to_lower(trim(take_until(value, '=')));
        if (key == "clustername") cluster = to_lower(take_word(value));
        if (key != "nodename") return {};
        const auto line = SlurmLine::parse(words);
        if (!line) return pass_on(line);
        const std::string gres(line->has("gres") ? (*line)["gres"] : default_gres);
        if (equal_ignoring_case((*line)["nodename"], "default")) default_gres = gres;
        const auto applies = line->names_node(node);
        if (!applies) return pass_on(applies);
        if (!*applies) return {};
        return resources_in(gres).map([&](std::vector<NodeResource> own) { resources = std::move(own); });
    };
    const auto with_cluster_name = [&](std::string path) {
        if (const std::size_t at = path.find("%c"); at != std::string::npos) path.replace(at, 2, cluster);
        return included(path);
    };
    if (const auto done = read_slurm_file(text, file, with_cluster_name, read_line); !done) return pass_on(done);
    return resources;
}

} // namespace gpuward::config
