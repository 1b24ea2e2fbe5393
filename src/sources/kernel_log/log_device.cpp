#include "sources/kernel_log/log_device.hpp"

#include <fcntl.h>

#include <array>
#include <cerrno>

namespace gpuward::sources {

os::Io<os::Fd> open_kernel_log(const os::Folder& root, const os::FileStatus& status) {
    constexpr std::uint32_t kmsg_major = 1;
    constexpr std::uint32_t kmsg_minor = 11;
    // Some containers link it to the console or to /dev/null.
    if (!root.is_machine() || status.device_major != kmsg_major || status.device_minor != kmsg_minor) {
        return tl::unexpected(ENOENT);
    }
    os::Fd device(::open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!device) return tl::unexpected(errno);
    return device;
}

os::Io<std::string> read_new_records(const os::Fd& device) {
    std::string records;
    std::array<char, 16 * KiB> record; // a read gives one whole record
    for (;;) {
        const ssize_t size = ::read(device.get(), record.data(), record.size());
        if (size > 0) {
            const std::string_view text(record.data(), static_cast<std::size_t>(size));
            records.append(text.substr(0, text.find('\n'))).push_back('\n');
        } else if (size == 0 || errno == EAGAIN) {
            return records;
        } else if (errno != EPIPE && errno != EINTR) { // EPIPE: older records were overwritten
            return tl::unexpected(errno);
        }
    }
}

os::Io<std::string> read_kernel_records(const os::Folder& root) {
    const auto status = root.status("dev/kmsg");
    if (!status) return tl::unexpected(status.error());
    if (status->kind == os::FileKind::regular) return root.read("dev/kmsg", os::ReadMode::to_end, 64 * MiB);
    return open_kernel_log(root, *status).and_then(read_new_records);
}

} // namespace gpuward::sources
