#include "sources/origin.hpp"

#include <sys/stat.h>

#include "base/environment.hpp"
#include "os/files.hpp"
#include "sources/capture/archive.hpp"
#include "sources/capture/manifest.hpp"

namespace gpuward::sources {
namespace {

Result<std::shared_ptr<os::FileSystem>> open_archive(const std::string& path) {
    const auto bytes = os::read_user_file(path, ArchiveLimits{}.bytes);
    if (!bytes) return pass_on(bytes);
    const auto files = unpack_archive(*bytes);
    if (!files) return fail("cannot use {} as the root: {}", path, files.error().message);
    if (!(*files)->status("/sys", true) && !(*files)->status(manifest_path, true)) {
        return fail("cannot use {} as the root: it holds no sys folder; make one with 'gpuward capture'", path);
    }
    return *files;
}

/// A tree that we did not write has none.
Result<Manifest> manifest_of(const os::FileSystem& files) {
    const auto text = files.read(manifest_path, os::ReadMode::to_end, manifest_limit);
    if (text) return parse_manifest(*text);
    if (text.error() == ENOENT) return Manifest{};
    return fail("{}", describe_errno(text.error()));
}

} // namespace

std::string Origin::host_name() const {
    return host.empty() ? os::host_name() : host;
}

std::optional<std::string> state_folder_for(const Origin& origin) {
    const std::string_view moved = own_variable("GPUWARD_STATE_DIR").value_or("");
    if (!moved.empty()) return std::string(moved);
    return origin.root.is_machine() ? std::optional<std::string>(usual_state_folder) : std::nullopt;
}

Result<Origin> open_origin(const std::string& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) return fail_system(errno, fmt::format("cannot use {} as the root", path));
    const bool is_folder = S_ISDIR(status.st_mode);
    const auto files = is_folder ? os::folder_file_system(path) : open_archive(path);
    if (!files) return pass_on(files);
    auto manifest = manifest_of(**files);
    if (!manifest) return fail("cannot use {} as the root: {}: {}", path, manifest_path + 1, manifest.error().message);
    return Origin{.root = os::Folder::top_of(with_failures(*files, std::move(manifest->failures))),
                  .simulated = manifest->simulated,
                  .host = std::move(manifest->host),
                  .time = manifest->time,
                  .folder = is_folder ? path : ""};
}

Result<Origin> default_origin() {
    const std::string root(own_variable("GPUWARD_ROOT").value_or(""));
    return root.empty() ? Origin() : open_origin(root);
}

} // namespace gpuward::sources
