#include <gtest/gtest.h>

#include "sim/kinds.hpp"
#include "sim/layout.hpp"
#include "slurm/drain_record.hpp"
#include "slurm/node_checks.hpp"

namespace gpuward::slurm {
namespace {

TEST(NodeChecks, AGpuThatHasGoneIsNotIdle) {
    const HookRequest request{
        Hook::epilog, "n1", sim::origin_of(*sim::make_node("idle")), {.read_timeout = Seconds(60)}};
    const HookLog log("test", "", false);
    NodeChecks checks(request, log);
    const std::string present = "0000:03:00.0";
    const std::string gone = "0000:ff:00.0";
    EXPECT_EQ(overall_verdict(checks.check_idle({present})), Verdict::pass);
    EXPECT_EQ(overall_verdict(checks.check_idle({gone})), Verdict::unknown);
    EXPECT_EQ(overall_verdict(checks.check_idle({present, gone})), Verdict::unknown);
}

TEST(DrainRecord, AGarbledTimeIsNotTakenForLongAgo) {
    EXPECT_TRUE(parse_drain_record(R"({"version": 1, "resumed_at": [1700000000]})"));
    EXPECT_FALSE(parse_drain_record(R"({"version": 1, "resumed_at": ["today"]})"));
}

} // namespace
} // namespace gpuward::slurm
