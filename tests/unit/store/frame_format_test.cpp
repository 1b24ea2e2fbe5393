#include <gtest/gtest.h>

#include <random>

#include "store/readings.hpp"

namespace gpuward::store::frame_format {
namespace {

Frame random_frame(std::mt19937_64& random) {
    const auto reading = [&] {
        return random() % 4 == 0 ? std::nullopt : std::optional<double>(random() % 3 * (random() % 900));
    };
    const auto memory = [&] {
        return random() % 4 == 0 ? std::nullopt : std::optional(random() % 3 * (random() % 200'000) * MiB);
    };
    const WallTime first = from_unix_milliseconds(static_cast<std::int64_t>(random() % 4'000'000'000'000));
    Frame frame{static_cast<std::int64_t>(random() >> 1), first, first + std::chrono::milliseconds(random() % 60'000),
                Seconds(static_cast<double>(random() % 100'000) / 1000)};
    for (auto left = random() % 9; left > 0; --left)
        frame.gpus.push_back({reading(), reading(), reading(), reading(), memory()});
    for (auto left = frame.gpus.empty() ? 0 : random() % 20; left > 0; --left)
        frame.shares.push_back({static_cast<std::int64_t>(random() >> 1), random() % frame.gpus.size(), memory()});
    return frame;
}

auto members_of(const GpuFrame& gpu) {
    return std::tie(gpu.busy_percent, gpu.idle_percent, gpu.throttled_percent, gpu.power_w, gpu.memory_used_bytes);
}

auto members_of(const FrameShare& share) {
    return std::tie(share.stretch, share.gpu, share.memory_bytes);
}

TEST(FrameFormat, AFrameComesBackAsItWas) {
    std::mt19937_64 random(1);
    const auto members = [](const auto& one) { return members_of(one); };
    for (int round = 0; round < 1000; ++round) {
        const Frame frame = random_frame(random);
        const auto back = decode_frame(frame.first, encode_frame(frame));
        ASSERT_TRUE(back) << round;
        EXPECT_EQ(std::tie(back->recording, back->first, back->last, back->length),
                  std::tie(frame.recording, frame.first, frame.last, frame.length));
        EXPECT_TRUE(std::ranges::equal(back->gpus, frame.gpus, {}, members, members)) << round;
        EXPECT_TRUE(std::ranges::equal(back->shares, frame.shares, {}, members, members)) << round;
    }
}

TEST(FrameFormat, AByteOfMemoryIsNotRoundedToNone) {
    const auto back = decode_frame({}, encode_frame({.gpus = {{49.6, {}, {}, {}, 1}}}));
    EXPECT_EQ(back.value().gpus.at(0).memory_used_bytes, MiB);
    EXPECT_EQ(back.value().gpus.at(0).busy_percent, 50);
}

TEST(FrameFormat, MissingReadingsAndAShareOfNoGpuAreRefused) {
    const std::string bytes = encode_frame({.recording = 1, .gpus = {{50, 0, 0, 300, GiB}}});
    for (std::size_t size = 0; size < bytes.size(); ++size)
        EXPECT_FALSE(decode_frame({}, bytes.substr(0, size))) << size;
    EXPECT_FALSE(decode_frame({}, encode_frame({.gpus = {{}}, .shares = {{7, 1}}})));
}

} // namespace
} // namespace gpuward::store::frame_format
