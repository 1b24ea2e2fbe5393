#include <gmock/gmock.h>

#include "base/text.hpp"
#include "model/gpu_fields.hpp"
#include "shared_files.hpp"
#include "sources/smi/programs.hpp"

// The readings that each published sample must give are in tests/e2e/vendor_samples.py.
namespace gpuward::sources::smi {
namespace {

const VendorProgram& program_named(std::string_view name) {
    return *std::ranges::find(programs(), name, &VendorProgram::name);
}

/// Every reading that is known, as " 0.power_w=10 pid7.gpu0=512 ", or the error.
std::string digest(const VendorProgram& program, std::string_view output) {
    VendorReport report;
    if (const auto parsed = program.parse(output, report); !parsed) return "error";
    complete_report(report, program.source);
    std::string text = " ";
    for (const auto& [number, gpu] : report.gpus) {
        for (const GpuField& field : gpu_fields()) {
            const Value value = field.get(gpu);
            const Missing* reason = std::get_if<Missing>(&value);
            if (reason != nullptr && *reason == Missing::unsupported) continue;
            text +=
                fmt::format("{}.{}={} ", number, field.name, reason ? std::string(name_of(*reason)) : as_text(value));
        }
    }
    for (const auto& [pid, process] : report.processes) {
        text += fmt::format("pid{}={} ", pid, process.name.value_or(""));
        for (const auto& [number, use] : process.uses) {
            text +=
                fmt::format("pid{}.gpu{}={} ", pid, number, use.memory_bytes ? std::to_string(*use.memory_bytes) : "?");
        }
    }
    return text;
}

std::string with_each_line(std::string_view text, std::string_view before, std::string_view after) {
    std::string changed;
    for (const std::string_view line : split_lines(text)) changed += fmt::format("{}{}{}\n", before, line, after);
    return changed;
}

TEST(VendorOutput, PublishedSamplesReadTheSameHoweverTheyAreDressed) {
    SKIP_WITHOUT_SHARED_FILES();
    const std::string warning = testing::shared_file("samples/amd-smi/rocm6.4-groups-warning-line.txt");
    const auto samples = os::folder_file_system(testing::shared_path("samples")).value();
    for (const VendorProgram& program : programs()) {
        const auto names = samples->list(fmt::format("/{}", program.name)).value();
        for (const std::string& name : names) {
            const std::string text = testing::shared_file(fmt::format("samples/{}/{}", program.name, name));
            const std::string plain = digest(program, text);
            EXPECT_EQ(plain == "error", text == warning) << name;
            EXPECT_EQ(digest(program, with_each_line(text, "", "\r")), plain) << name;
            EXPECT_EQ(digest(program, with_each_line(text, "\x1b[3m", "\x1b[0m")), plain) << name;
            EXPECT_EQ(digest(program, fmt::format("caf\xe9\n{0}{1}\n{0}", warning, text)), plain) << name;
        }
    }
}

TEST(VendorOutput, OddValuesAndOlderShapes) {
    struct Case {
        std::string_view program, output, reading;
    };
    constexpr Case cases[] = {
        {"amd-smi", R"({"gpu": 0, "power": {"average_socket_power": "41 W"}})", " 0.power_w=41 "},
        {"amd-smi", R"([{"gpu": 0, "mem_usage": {"used_vram": 2}}])", " 0.memory_used_bytes=2097152 "},
        {"amd-smi", R"([{"gpu": 0, "usage": {"gfx_activity": 65535}}])", " 0.busy_percent=invalid "},
        {"amd-smi", R"([{"gpu": 1024, "bdf": "0000:03:00.0"}])", "error"},
        {"amd-smi", "{\"level\": \"warn\"}\n[{\"gpu\": 0, \"node_id\": 2}]", " 0.kfd_node=2 "},
        {"amd-smi", R"([{"gpu": 0, "process_list": [{"process_info": {"pid": 7, "mem_usage": 0,
                        "memory_usage": {"vram_mem": 1900}}}]}])",
         " pid7.gpu0=1900 "},
        {"amd-smi", R"([{"gpu": 0, "bdf": "0000:05:00.0", "partition_id": 0},
                        {"gpu": 1, "bdf": "0000:05:00.1", "partition_id": 1}])",
         " 1.id=0000:05:00.0/1 "},
        {"amd-smi", R"([{"GPU": 0, "Power": {"SOCKET_POWER": {"VALUE": 41, "UNIT": "W"}}}])", " 0.power_w=41 "},
        {"amd-smi", R"([{"gpu": 0, "ecc": {"total_uncorrectable": 2}}])", " 0.ecc_uncorrectable=2 "},
        {"amd-smi", R"([{"gpu": 0, "ecc": {"uncorrectable": 2}}])", " 0.ecc_uncorrectable=2 "},
        {"amd-smi", R"([{"gpu": 0, "pcie": {"current_lanes": 8}}])", " 0.pcie_width=8 "},
        {"amd-smi", R"([{"gpu": 0, "perf_level": "AMDSMI_STATUS_BUSY - Device busy"}])",
         " 0.performance_level=invalid "},
        {"rocm-smi", R"({"card0": {"PCI Bus": "0000:05:00.0"}, "card1": {"PCI Bus": "0000:05:00.0"}})",
         " 1.id=0000:05:00.0/1 "},
        {"rocm-smi", R"x({"card0": {"VRAM Total Used Memory (B)": "18446744073709547520"}})x",
         " 0.memory_used_bytes=invalid "},
        {"rocm-smi", "GPU[0] : GFX Version: gfx9010", " 0.architecture=gfx90a "},
        {"rocm-smi", "GPU[0] : sclk clock level: 1: (500Mhz)", " 0.core_clock_mhz=500 "},
        {"rocm-smi", "GPU Temp AvgPwr GPU%\n0 41.0c N/A (Secondary die) 7%", " 0.busy_percent=7 "},
        {"rocm-smi", "GPU Temp AvgPwr GPU%\n0 41.0c 90W 7%\n1 41.0c 9", "error"},
        {"rocm-smi", "PID PROCESS NAME GPU(s) VRAM USED SDMA USED CU OCCUPANCY\n7 ray::W 1 2 1 512 0 0",
         " pid7=ray::W 1 2 "},
        {"hy-smi", "DCU DCU% Shoe Temp AvgPwr\n0 7% 9 41.0C 90W", " 0.temperature_c=41 "},
        {"nvidia-smi", "index, power.draw [W]\n0, [Insufficient Permissions]", " 0.power_w=denied "},
        {"nvidia-smi", "index, vbios_version\n0, [Timeout]", " 0.vbios_version=invalid "},
        {"nvidia-smi", "gpu_bus_id, pid, process_name\n00000000:3B:00.0, 7, [GPU is lost]", " 0.state=active "},
        {"nvidia-smi", "gpu_bus_id, pid, process_name, used_gpu_memory [MiB]\n00000000:3B:00.0, 7, a, b, 1 MiB",
         " pid7=a, b pid7.gpu0=1048576 "},
        {"nvidia-smi", "index, name, uuid, serial, pstate\n0, A, B, C, D\n1, A, B, C", "error"},
    };
    for (const Case& each : cases) {
        EXPECT_THAT(digest(program_named(each.program), each.output), ::testing::HasSubstr(each.reading))
            << each.output;
    }
}

} // namespace
} // namespace gpuward::sources::smi
