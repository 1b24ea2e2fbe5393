#include <fcntl.h>
#include <sys/stat.h>

#include "os/files.hpp"
#include "sim/layout.hpp"

namespace gpuward::sim {
namespace {

Result<> make_empty_folder(const std::string& folder) {
    if (folder.empty()) return fail_usage("--write needs the name of a folder");
    for (std::size_t end = 0; end != std::string::npos;) {
        end = folder.find('/', end + 1);
        if (::mkdir(folder.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST) {
            return fail_system(errno, "cannot make " + folder);
        }
    }
    const auto files = os::folder_file_system(folder);
    if (!files) return pass_on(files);
    const auto names = (*files)->list("/");
    if (!names) return fail_system(names.error(), "cannot list " + folder);
    if (!names->empty()) return fail("{} is not empty; name a new folder", folder);
    return {};
}

/// Fails if the name exists, so that nothing that another user put there is followed or overwritten.
Result<> write_entry(int folder, const char* name, const os::MemoryFileSystem::StoredFile& entry) {
    const auto outcome = [](bool done) { return done ? Result<>() : fail_system(errno, "cannot make it"); };
    if (entry.status.kind == os::FileKind::folder) return outcome(::mkdirat(folder, name, 0755) == 0);
    if (entry.status.kind == os::FileKind::link) return outcome(::symlinkat(entry.content.c_str(), folder, name) == 0);
    const os::Fd file(::openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
    if (!file) return outcome(false);
    if (entry.status.kind == os::FileKind::character_device)
        return outcome(::fchmod(file.get(), entry.status.mode) == 0);
    return os::write_all(file.get(), entry.content);
}

} // namespace

Result<> write_tree(const Tree& tree, const std::string& folder) {
    if (auto made = make_empty_folder(folder); !made) return made;
    const os::Fd top(::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!top) return fail_system(errno, "cannot open " + folder);
    const auto write = [&](const std::string& path, const os::MemoryFileSystem::StoredFile& entry) -> Result<> {
        const auto written = write_entry(top.get(), path.c_str() + 1, entry);
        if (!written) return fail("{}{}: {}", folder, path, written.error().message);
        return {};
    };
    // The manifest is written first, so that even an unfinished tree is marked as simulated.
    if (auto written = write(sources::manifest_path, {.content = to_json(tree.manifest)}); !written) return written;
    for (const auto& [path, entry] : tree.files->entries()) {
        if (path.size() <= 1) continue;
        if (auto written = write(path, entry); !written) return written;
    }
    return {};
}

} // namespace gpuward::sim
