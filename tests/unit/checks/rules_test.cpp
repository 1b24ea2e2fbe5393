#include <gmock/gmock.h>

#include "checks/checks.hpp"
#include "checks/report.hpp"
#include "sources/kernel_log/event_builder.hpp"

// Rules that the simulator's faults do not reach.
namespace gpuward::checks {
namespace {

Snapshot four_gpus(Vendor vendor) {
    Snapshot snapshot;
    for (int index = 0; index < 4; ++index) {
        Gpu gpu;
        gpu.index = index;
        gpu.vendor = vendor;
        gpu.source = vendor == Vendor::nvidia ? GpuSource::nvml : GpuSource::sysfs;
        gpu.pci = PciAddress{.bus = static_cast<std::uint8_t>(index + 1)};
        gpu.name = std::string(vendor == Vendor::nvidia ? "NVIDIA A100" : "AMD Instinct MI300X");
        snapshot.gpus.push_back(gpu);
    }
    return snapshot;
}

Verdict verdict_on_first(const Snapshot& snapshot, const std::string& check, const config::Settings& settings = {}) {
    Verdict worst = Verdict::skip;
    for (const Finding& finding : judge(snapshot, all_indexes(snapshot), *find_checks(std::vector{check}), settings)) {
        if (finding.gpus == std::vector{0}) worst = std::max(worst, finding.verdict);
    }
    return worst;
}

struct RuleCase {
    std::string what;
    std::string check;
    Vendor vendor;
    void (*first)(Gpu&);
    void (*others)(Gpu&);
    Verdict expected;
};

void unchanged(Gpu& /*gpu*/) {}

template <std::uint64_t up, std::uint64_t down>
void with_links(Gpu& gpu) {
    gpu.links_up = up;
    if (up > 0) gpu.links_down = down; // as the NVML source has it
}

template <std::uint64_t up, std::uint64_t down, bool switched>
void with_ends(Gpu& gpu) {
    with_links<up, down>(gpu);
    gpu.links_switched = switched;
}

template <std::uint64_t pages>
void with_retired(Gpu& gpu) {
    gpu.retired_pages = pages;
    gpu.retired_pages_limit = 100;
}

template <int busy, int mhz, int watts>
void with_clock(Gpu& gpu) {
    gpu.busy_percent = busy;
    gpu.core_clock_mhz = mhz;
    gpu.core_clock_max_mhz = 2000;
    gpu.power_w = watts;
    gpu.power_cap_w = 700;
}

template <std::uint32_t reasons, int junction>
void with_throttle(Gpu& gpu) {
    gpu.throttle_reasons = reasons;
    gpu.temperature_junction_c = junction;
    gpu.temperature_junction_limit_c = 100;
}

TEST(Rules, GiveTheirVerdicts) {
    using enum Verdict;
    using enum Vendor;
    const RuleCase cases[] = {
        {"no bridge on any", "links", nvidia, with_links<0, 12>, with_links<0, 12>, skip},
        {"one link down", "links", nvidia, with_links<11, 1>, with_links<12, 0>, fail},
        {"all of one GPU's down", "links", nvidia, with_links<0, 12>, with_links<12, 0>, fail},
        {"how many are down is not known", "links", amd, [](Gpu& g) { g.links_up = 7; }, with_links<7, 0>, unknown},
        {"alike on all", "links", nvidia, with_links<8, 4>, with_links<8, 4>, warn},
        {"alike on all, at a switch", "links", nvidia, with_ends<8, 4, true>, with_ends<8, 4, true>, fail},
        {"alike on all, at GPUs", "links", nvidia, with_ends<8, 4, false>, with_ends<8, 4, false>, pass},
        {"a few", "retired-pages", amd, with_retired<3>, unchanged, pass},
        {"near the limit", "retired-pages", amd, with_retired<95>, unchanged, warn},
        {"at the limit", "retired-pages", amd, with_retired<100>, unchanged, fail},
        {"pending", "retired-pages", amd, [](Gpu& g) { g.retired_pages_pending = 1; }, unchanged, warn},
        {"remap pending", "retired-pages", nvidia, [](Gpu& g) { g.row_remap_pending = true; }, unchanged, fail},
        {"remap failed", "retired-pages", nvidia, [](Gpu& g) { g.row_remap_failed = true; }, unchanged, fail},
        {"idle", "clocks", amd, with_clock<0, 132, 140>, unchanged, pass},
        {"stuck", "clocks", amd, with_clock<100, 800, 300>, unchanged, warn},
        {"at the power cap", "clocks", amd, with_clock<100, 800, 700>, unchanged, pass},
        {"at the power cap", "throttle", amd, with_throttle<throttle::power, 80>, unchanged, pass},
        {"hotspot bit while cool", "throttle", amd, with_throttle<throttle::hotspot, 54>, unchanged, pass},
        {"hotspot bit while hot", "throttle", amd, with_throttle<throttle::hotspot, 99>, unchanged, warn},
        {"power brake", "throttle", nvidia, with_throttle<throttle::power_brake, 60>, unchanged, fail},
        {"deferred", "ecc", amd, [](Gpu& g) { g.ecc_deferred = 1; }, unchanged, warn},
        {"many corrected", "ecc", amd, [](Gpu& g) { g.ecc_correctable = 10'001; }, unchanged, warn},
        {"none has it", "ecc", amd, unchanged, unchanged, skip},
        {"only its twins have it", "ecc", amd, unchanged, [](Gpu& g) { g.ecc_uncorrectable = 0; }, unknown},
        {"a query that errs", "ecc", nvidia, [](Gpu& g) { g.ecc_uncorrectable = Missing::invalid; }, unchanged,
         unknown},
        {"not permitted", "ecc", amd, [](Gpu& g) { g.ecc_uncorrectable = Missing::denied; }, unchanged, skip},
        {"lost", "responsive", nvidia, [](Gpu& g) { g.busy_percent = Missing::gone; }, unchanged, fail},
    };
    for (const RuleCase& each : cases) {
        Snapshot snapshot = four_gpus(each.vendor);
        for (Gpu& gpu : snapshot.gpus) (gpu.index == 0 ? each.first : each.others)(gpu);
        EXPECT_EQ(name_of(verdict_on_first(snapshot, each.check)), name_of(each.expected))
            << each.check << ": " << each.what;
    }
}

TEST(Rules, ASlowLinkIsExcusedOnlyByAKnownLackOfLoad) {
    config::Settings settings;
    settings.checks.pcie.min_speed_gt_per_s = 16;
    Snapshot snapshot = four_gpus(Vendor::amd);
    Gpu& gpu = snapshot.gpus[0];
    gpu.pcie_speed_gt_per_s = 2.5;
    gpu.busy_percent = 0;
    EXPECT_EQ(verdict_on_first(snapshot, "pcie", settings), Verdict::skip);
    gpu.busy_percent = 100;
    EXPECT_EQ(verdict_on_first(snapshot, "pcie", settings), Verdict::fail);
    gpu.busy_percent = Missing::invalid;
    EXPECT_EQ(verdict_on_first(snapshot, "pcie", settings), Verdict::unknown);
}

TEST(Rules, TheHotspotBitIsExcusedOnlyByAKnownTemperature) {
    Snapshot snapshot = four_gpus(Vendor::amd);
    with_throttle<throttle::hotspot, 54>(snapshot.gpus[0]);
    snapshot.gpus[0].temperature_junction_c = Missing::invalid;
    EXPECT_EQ(verdict_on_first(snapshot, "throttle"), Verdict::unknown);
}

TEST(Rules, GpusThatAContainerHidesAreNotLost) {
    Snapshot snapshot = four_gpus(Vendor::nvidia);
    snapshot.unclaimed.push_back({PciAddress{.bus = 9}, Vendor::nvidia, "nvidia"});
    const CheckList count = *find_checks(std::vector<std::string>{"gpu-count"});
    EXPECT_EQ(overall_verdict(judge(snapshot, all_indexes(snapshot), count, {})), Verdict::fail);
    snapshot.read_as_root = false;
    EXPECT_EQ(overall_verdict(judge(snapshot, all_indexes(snapshot), count, {})), Verdict::pass);
    snapshot.gpus_hidden = false;
    EXPECT_EQ(overall_verdict(judge(snapshot, all_indexes(snapshot), count, {})), Verdict::fail);
}

TEST(KernelLog, AFloodOfApplicationFaultsPushesNoHardwareFaultOut) {
    sources::KernelEventBuilder builder;
    builder.add_lines("NVRM: Xid (PCI:0000:01:00): 48, DBE");
    for (int line = 0; line < 21'000; ++line) builder.add_lines("NVRM: Xid (PCI:0000:01:00): 45, x");
    EXPECT_LT(builder.log().events.size(), 20'000U);
    EXPECT_EQ(builder.log().events.front().xid, 48);
}

} // namespace
} // namespace gpuward::checks
