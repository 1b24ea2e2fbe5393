#include <gtest/gtest.h>

#include "timeline/events.hpp"

namespace gpuward::timeline {
namespace {

TEST(VerdictWatch, ALastingFaultIsOneEventAndItsEndAnother) {
    VerdictWatch watch;
    const auto changes = [&](Verdict verdict, const std::string& message) {
        const Finding heat{.check = "temperature", .verdict = verdict, .gpus = {0}, .ids = {"a"}, .message = message};
        std::vector<std::string> messages;
        for (const VerdictChanged& event : watch.observe({.findings = {heat, {.check = "ecc"}}})) {
            messages.push_back(event.finding.message);
        }
        return messages;
    };
    using Messages = std::vector<std::string>;
    EXPECT_EQ(changes(Verdict::pass, "60 C"), Messages{});
    EXPECT_EQ(changes(Verdict::warn, "95 C"), Messages{"95 C"});
    EXPECT_EQ(changes(Verdict::warn, "96 C"), Messages{});
    EXPECT_EQ(changes(Verdict::fail, "110 C"), Messages{"110 C"});
    EXPECT_EQ(changes(Verdict::pass, "61 C"), Messages{"61 C"});
}

} // namespace
} // namespace gpuward::timeline
