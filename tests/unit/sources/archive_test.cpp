#include "sources/capture/archive.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "base/gzip.hpp"
#include "sources/capture/manifest.hpp"

namespace gpuward::sources {
namespace {

std::string error_of_unpacking(const os::MemoryFileSystem& files, ArchiveLimits limits) {
    const auto unpacked = unpack_archive(pack_archive(files, {}).value(), limits);
    return unpacked ? "" : unpacked.error().message;
}

TEST(Archive, NamesLinksAndContentsOfAnyLengthComeBack) {
    EXPECT_TRUE(rc::check([](const std::string& content) {
        const std::string name = "/sys/" + std::string(*rc::gen::inRange<std::size_t>(90, 110), 'n');
        const std::string target(*rc::gen::inRange<std::size_t>(95, 105), 't');
        os::MemoryFileSystem files;
        files.add_file(name, content);
        files.add_link(name + "-link", target);
        files.add("/dev/kfd", {{os::FileKind::character_device, 0660, 0, 44, 235, 1}});

        const auto unpacked = unpack_archive(pack_archive(files, {}).value()).value();
        RC_ASSERT(unpacked->read(name, os::ReadMode::to_end, MiB).value() == content);
        RC_ASSERT(unpacked->read_link(name + "-link").value() == target);
        const os::FileStatus device = unpacked->status("/dev/kfd", false).value();
        RC_ASSERT(device.mode == 0660U && device.gid == 44U && device.device_major == 235U &&
                  device.device_minor == 1U);
    }));
}

TEST(Archive, HoldsToItsLimits) {
    os::MemoryFileSystem files;
    for (const char* name : {"/sys/a", "/sys/b", "/sys/c"}) files.add_file(name, std::string(4096, 'x'));
    EXPECT_EQ(error_of_unpacking(files, {.bytes = 16 * KiB, .entries = 4}), "");
    EXPECT_THAT(error_of_unpacking(files, {.entries = 3}), ::testing::HasSubstr("limit of 3 entries"));
    EXPECT_THAT(error_of_unpacking(files, {.bytes = 12 * KiB}), ::testing::HasSubstr("exceeds the limit"));
    EXPECT_FALSE(pack_archive(files, {}, {.bytes = 12 * KiB}));
}

TEST(Archive, EveryTruncationIsAnError) {
    os::MemoryFileSystem files;
    files.add_file("/sys/a", "content");
    const std::string whole = pack_archive(files, {}).value();
    for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(unpack_archive(whole.substr(0, size))) << size;
}

TEST(Archive, GzipMembersInARowAreOneStream) {
    const std::string joined = gzip("one ").value() + gzip("two").value();
    EXPECT_EQ(Gunzip(joined).take(100), "one two");
}

TEST(Manifest, ComesBackFromItsJson) {
    const Manifest manifest{
        true,
        "n\"1",
        WallTime(std::chrono::milliseconds(1'790'000'000'123)),
        {{{AccessKind::read, "/sys/a"}, EPERM}, {{AccessKind::anything_absent, "/sys/b"}, never_returns}}};
    const Manifest again = parse_manifest(to_json(manifest)).value();
    EXPECT_TRUE(again.simulated && again.host == manifest.host && again.time == manifest.time);
    EXPECT_TRUE(again.failures == manifest.failures);
    EXPECT_FALSE(parse_manifest(R"({"schema": 1, "failures": [{"access": "read", "path": "/sys/a"}]})"));
}

} // namespace
} // namespace gpuward::sources
