#include "base/gzip.hpp"
#include "sources/capture/archive.hpp"
#include "sources/capture/tar_header.hpp"

namespace gpuward::sources {
namespace {

struct TarMember {
    std::string_view name;
    char type = '0';
    std::string_view content{};
    std::string_view link{};
    os::FileStatus status{};
};

void append_member(std::string& archive, const TarMember& member, std::int64_t time) {
    // GNU's form for what does not fit the header: a member of its own that comes first.
    if (member.link.size() > tar::link.width) append_member(archive, {"././@LongLink", 'K', member.link}, time);
    if (member.name.size() > tar::name.width) append_member(archive, {"././@LongLink", 'L', member.name}, time);

    std::string header(tar::block, '\0');
    const auto put = [&](tar::TarField field, std::string_view text) {
        header.replace(field.offset, text.size(), text);
    };
    const auto put_small = [&](tar::TarField field, std::uint32_t number) {
        put(field, fmt::format("{:07o}", number & 07777777));
    };
    put(tar::name, member.name.substr(0, tar::name.width));
    put_small(tar::mode, member.status.mode & 0777);
    put_small(tar::uid, member.status.uid);
    put_small(tar::gid, member.status.gid);
    put(tar::size, fmt::format("{:011o}", member.content.size()));
    put(tar::time, fmt::format("{:011o}", time & 077777777777));
    header[tar::type.offset] = member.type;
    put(tar::link, member.link.substr(0, tar::link.width));
    put(tar::magic, "ustar  ");
    put_small(tar::device_major, member.status.device_major);
    put_small(tar::device_minor, member.status.device_minor);
    put(tar::checksum, fmt::format("{:06o}{} ", tar::checksum_of(header), '\0'));

    archive += header;
    archive += member.content;
    archive.append(-member.content.size() % tar::block, '\0');
}

TarMember member_for(std::string_view path, const os::MemoryFileSystem::StoredFile& entry) {
    TarMember member{.name = path.substr(1), .status = entry.status};
    switch (entry.status.kind) {
    case os::FileKind::regular: member.content = entry.content; break;
    case os::FileKind::link:
        member.type = '2';
        member.link = entry.content;
        break;
    case os::FileKind::character_device: member.type = '3'; break;
    case os::FileKind::folder:
        member.type = '5';
        member.status.mode |= 0700; // so that it can be unpacked and deleted
        break;
    case os::FileKind::other: member.type = '6'; break;
    }
    return member;
}

} // namespace

Result<std::string> pack_archive(const os::MemoryFileSystem& files, WallTime time, ArchiveLimits limits) {
    std::string archive;
    for (const auto& [path, entry] : files.entries()) {
        if (path.size() > 1)
            append_member(archive, member_for(path, entry), std::chrono::system_clock::to_time_t(time));
        if (archive.size() + 2 * tar::block > limits.bytes || files.entries().size() > limits.entries) {
            return fail("this node's files exceed a capture's limit of {} or {} entries", format_bytes(limits.bytes),
                        limits.entries);
        }
    }
    archive.append(2 * tar::block, '\0');
    return gzip(archive);
}

} // namespace gpuward::sources
