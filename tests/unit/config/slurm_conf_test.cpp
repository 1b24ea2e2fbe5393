#include "config/slurm_conf.hpp"

#include <gmock/gmock.h>

namespace gpuward::config {
namespace {

std::string resources_of(std::string_view text) {
    const auto resources =
        parse_node_resources(text, "/etc/slurm.conf", "n02", [](const std::string& path) -> Result<std::string> {
            if (path == "/etc/east/nodes.conf") return "NodeName=n02 Gres=gpu:3\n";
            return fail("cannot read {}", path);
        });
    if (!resources) return resources.error().message;
    std::string shown;
    for (const NodeResource& one : *resources) shown += fmt::format("{}:{}:{} ", one.name, one.type, one.count);
    return shown;
}

TEST(SlurmConf, GivesTheNodesGpusInOrder) {
    const std::pair<std::string_view, std::string_view> cases[] = {
        {"NodeName=n[01-04] CPUs=8 Gres=gpu:B:2(S:0,2),shard:64,gpu:a,gpu:b:1", "gpu:b:3 gpu:a:1 "},
        {"NodeName=DEFAULT Gres=dcu:4\nNodeName=DEFAULT CPUs=8\nNodeName=n02\nNodeName=DEFAULT Gres=gpu:1", "dcu::4 "},
        {"NodeName=DEFAULT Gres=gpu:4\rnodename = n02 \\\r gres=\"gpu:no_consume:2\" # Gres=gpu:9\r", "gpu::2 "},
        {"ClusterName=East\nInclude %c/nodes.conf\nSomething else, which is not ours", "gpu::3 "},
        {"NodeName=n03 Gres=gpu:8", ""},
        {"\nNodeName=n02 Gres=gpu:a:b:2", "/etc/slurm.conf:2: expected Gres=gpu:TYPE:COUNT, not 'gpu:a:b:2'"},
        {"Include absent", "/etc/slurm.conf:1: cannot read /etc/absent"},
    };
    for (const auto& [text, expected] : cases) EXPECT_EQ(resources_of(text), expected) << text;
}

} // namespace
} // namespace gpuward::config
