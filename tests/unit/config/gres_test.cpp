#include "config/gres.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"

namespace gpuward::config {
namespace {

Result<Gres> gres_of(std::string_view text) {
    return parse_gres(text, "/etc/slurm/gres.conf", "n02", [](const std::string& path) -> Result<std::string> {
        if (path == "/etc/slurm/more.conf") return "Name=gpu File=/dev/nvidia7\n";
        if (path == "/etc/slurm/gres.conf") return "Include gres.conf\n";
        return fail("cannot read {}", path);
    });
}

TEST(Gres, GivesThisNodesFilesAsSlurmReadsThem) {
    const std::pair<std::string_view, std::string_view> cases[] = {
        {"Name=gpu File=/dev/nvidia[0-2]", "/dev/nvidia0 /dev/nvidia1 /dev/nvidia2"},
        {"Name=gpu File=/dev/dri/renderD[130,128]", "/dev/dri/renderD130 /dev/dri/renderD128"},
        {"Name=gpu File=/dev/b\nName=gpu File=/dev/a Cores=0-7", "/dev/b /dev/a"},
        {"NodeName=n[01-04] Name=gpu File=/dev/a\nNodeName=n[05-08],n2 Name=gpu File=/dev/b", "/dev/a"},
        {"nodename = n02 NAME=GPU file=\"/dev/a\" # File=/dev/b\r\n\r\n", "/dev/a"},
        {"Name=gpu \\\r\n  Type=a100 \\\n  File=/dev/a\n", "/dev/a"},
        {"Name=gpu MultipleFiles=/dev/nvidia0,/dev/caps/c[21-22]", "/dev/nvidia0+/dev/caps/c21+/dev/caps/c22"},
        {"Name=mps Count=100 File=/dev/a\nName=shard Count=8\nName=nic File=/dev/b", ""},
        {"Name=gpu File=/dev/a\ninclude more.conf", "/dev/a /dev/nvidia7"},
        {"# GPUs\rName=gpu File=/dev/a\rName=gpu \\\r File=/dev/b\r", "/dev/a /dev/b"},
        {"NodeName=n02 Name=gpu File=/dev/a\nName=gpu File=/dev/b", "/dev/b /dev/a"},
        {"Name=DCU File=/dev/a,/dev/b\nName=gpu File=/dev/a", "/dev/b /dev/a"},
    };
    for (const auto& [text, expected] : cases) {
        const auto gres = gres_of(text);
        ASSERT_TRUE(gres) << gres.error().message;
        std::vector<std::string> gpus;
        for (const GresGpu& gpu : gres->gpus) gpus.push_back(join(gpu.files, "+"));
        EXPECT_EQ(join(gpus, " "), expected) << text;
    }
}

TEST(Gres, TheNodesOwnAutodetectWins) {
    EXPECT_EQ(gres_of("AutoDetect=RSMI")->autodetect, "rsmi");
    EXPECT_EQ(gres_of("NodeName=n02 AutoDetect=off\nAutoDetect=nvml")->autodetect, "");
    EXPECT_EQ(gres_of("AutoDetect=nvml\nNodeName=n03 AutoDetect=off")->autodetect, "nvml");
    EXPECT_EQ(gres_of("Name=gpu AutoDetect=nvml File=/dev/a")->autodetect, "");
    EXPECT_EQ(gres_of("Name=gpu Count=4")->without_file, 4U);
}

TEST(Gres, AMistakeNamesItsLine) {
    const std::pair<std::string_view, std::string_view> cases[] = {
        {"\nName=gpu File=/dev/nvidia[0-", "gres.conf:2: "},
        {"Name=gpu stray", "gres.conf:1: expected KEY=VALUE, not 'stray'"},
        {"Name=gpu a100 File=/dev/nvidia[0-7]", "expected KEY=VALUE, not 'a100'"},
        {"Name=gpu Type=\"a100 File=/dev/nvidia[0-7]", "the value of Type has no closing quote"},
        {"Name= File=/dev/nvidia[0-7]", "Name must be one word"},
        {"Name=\"gpu File=/dev/nvidia[0-7]\"", "Name must be one word"},
        {"NodeName= Name=gpu File=/dev/nvidia0", "NodeName must be a list of nodes"},
        {"Type=a100 File=/dev/nvidia[0-7]", "needs a Name"},
        {"Name=gpu Count=eight", "Count must be a whole number, not 'eight'"},
        {"Name=gpu File=/dev/nvidia[0-2000]", "more than 1024 GPUs"},
        {"Include gres.conf", "more than 32 Include lines"},
        {"Include /absent", "cannot read /absent"},
    };
    for (const auto& [text, expected] : cases) {
        const auto gres = gres_of(text);
        ASSERT_FALSE(gres) << text;
        EXPECT_THAT(gres.error().message, ::testing::HasSubstr(std::string(expected)));
    }
}

} // namespace
} // namespace gpuward::config
