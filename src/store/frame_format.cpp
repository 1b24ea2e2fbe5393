#include <protozero/exception.hpp>
#include <protozero/varint.hpp>

#include "base/rounding.hpp"
#include "store/readings.hpp"

// In order: the recording; the milliseconds from the first sample to the last; the length in milliseconds; the number
// of GPUs; five readings of each; and then to the end, for each share, how far its stretch's id is from the one before,
// its GPU, and its memory. A reading is one more than its value, and 0 is unknown.
namespace gpuward::store {
namespace {

std::uint64_t packed(std::optional<double> reading) {
    return reading ? static_cast<std::uint64_t>(std::max(0L, nearest_integer(*reading))) + 1 : 0;
}

std::uint64_t packed(std::optional<std::uint64_t> bytes) {
    return bytes ? *bytes / MiB + (*bytes % MiB != 0 ? 1 : 0) + 1 : 0;
}

std::optional<double> unpacked_reading(std::uint64_t number) {
    return number == 0 ? std::nullopt : std::optional(static_cast<double>(number - 1));
}

std::optional<std::uint64_t> unpacked_bytes(std::uint64_t number) {
    return number == 0 ? std::nullopt : std::optional((number - 1) * MiB);
}

} // namespace

std::string encode_frame(const Frame& frame) {
    std::string bytes;
    const auto put = [&](auto... numbers) {
        (protozero::write_varint(std::back_inserter(bytes), static_cast<std::uint64_t>(numbers)), ...);
    };
    put(frame.recording, unix_milliseconds(frame.last) - unix_milliseconds(frame.first),
        nearest_integer(frame.length.count() * 1000), frame.gpus.size());
    for (const GpuFrame& gpu : frame.gpus) {
        put(packed(gpu.busy_percent), packed(gpu.idle_percent), packed(gpu.throttled_percent), packed(gpu.power_w),
            packed(gpu.memory_used_bytes));
    }
    std::uint64_t before = 0;
    for (const FrameShare& share : frame.shares) {
        const std::uint64_t step = share.stretch - std::exchange(before, share.stretch);
        put(protozero::encode_zigzag64(static_cast<std::int64_t>(step)), share.gpu, packed(share.memory_bytes));
    }
    return bytes;
}

std::optional<Frame> decode_frame(WallTime first, std::string_view bytes) try {
    const char *at = bytes.data(), *end = at + bytes.size();
    const auto take = [&] { return protozero::decode_varint(&at, end); };
    const auto take_seconds = [&] { return Seconds(static_cast<double>(take()) / 1000); };
    Frame frame{static_cast<std::int64_t>(take()), first, shifted(first, take_seconds()), take_seconds()};
    for (std::uint64_t left = take(); left > 0; --left) {
        frame.gpus.push_back({unpacked_reading(take()), unpacked_reading(take()), unpacked_reading(take()),
                              unpacked_reading(take()), unpacked_bytes(take())});
    }
    for (std::uint64_t stretch = 0; at != end;) {
        stretch += static_cast<std::uint64_t>(protozero::decode_zigzag64(take()));
        frame.shares.push_back({static_cast<std::int64_t>(stretch), take(), unpacked_bytes(take())});
        if (frame.shares.back().gpu >= frame.gpus.size()) return std::nullopt;
    }
    return frame;
} catch (const protozero::exception&) {
    return std::nullopt;
}

} // namespace gpuward::store
