#include "sources/environment_file.hpp"

namespace gpuward::sources {

std::string_view whole_entries(std::string_view head) {
    if (head.size() < os::kernel_file_limit) return head;
    const std::size_t last_end = head.rfind('\0');
    return last_end == std::string_view::npos ? std::string_view() : head.substr(0, last_end + 1);
}

os::Io<std::string> read_environment_file(const os::Folder& folder, std::string_view path) {
    auto entries = folder.read(path, os::ReadMode::head);
    if (entries) entries->resize(whole_entries(*entries).size());
    return entries;
}

} // namespace gpuward::sources
