#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/text.hpp"
#include "sources/capture/manifest.hpp"

namespace gpuward::sources {
namespace {

/// A real hang, so that the deadline is what ends the wait.
int fail_or_hang(int error) {
    if (error != never_returns) return error;
    for (;;) ::pause();
}

class FailingFileSystem final : public os::FileSystem {
public:
    FailingFileSystem(std::shared_ptr<const os::FileSystem> files, Failures failures)
        : files_(std::move(files)), failures_(std::move(failures)) {
        for (const auto& [key, error] : failures_) names_.insert(last_name(key.second));
    }

    os::Io<std::string> read(const std::string& path, os::ReadMode mode, std::size_t limit) const override {
        if (const int error = failure(AccessKind::read, path)) return tl::unexpected(error);
        return unless_unknown(files_->read(path, mode, limit), path);
    }
    os::Io<std::vector<std::string>> list(const std::string& path) const override {
        if (const int error = failure(AccessKind::list, path)) return tl::unexpected(error);
        return unless_unknown(files_->list(path), path);
    }
    os::Io<std::string> read_link(const std::string& path) const override {
        if (const int error = failure(AccessKind::read_link, path)) return tl::unexpected(error);
        return files_->read_link(path);
    }
    os::Io<os::FileStatus> status(const std::string& path, bool follow_link) const override {
        if (const int error = failure(AccessKind::status, path)) return tl::unexpected(error);
        return files_->status(path, follow_link);
    }
    int descriptor() const override { return files_->descriptor(); }

private:
    int failure(AccessKind access, const std::string& path) const {
        if (!names_.contains(last_name(path))) return 0;
        const auto found = failures_.find({access, failure_path(*files_, path)});
        return found == failures_.end() ? 0 : fail_or_hang(found->second);
    }

    template <class T>
    os::Io<T> unless_unknown(os::Io<T> answer, std::string_view path) const {
        const auto first = failures_.lower_bound({AccessKind::anything_absent, ""});
        if (answer || answer.error() != ENOENT || first == failures_.end()) return answer;
        os::Io<std::string> nearest = tl::unexpected(ENOENT);
        while (!nearest && !path.empty()) {
            path = path.substr(0, std::min(path.rfind('/'), path.size() - 1));
            nearest = os::resolve_path(*files_, path);
        }
        for (auto folder = first; nearest && folder != failures_.end(); ++folder) {
            if ((*nearest + '/').starts_with(folder->first.second + '/'))
                return tl::unexpected(fail_or_hang(folder->second));
        }
        return answer;
    }

    std::shared_ptr<const os::FileSystem> files_;
    Failures failures_;
    std::set<std::string_view> names_; // saves resolving the paths that cannot match
};

} // namespace

std::string failure_path(const os::FileSystem& files, const std::string& path) {
    const std::size_t slash = path.rfind('/');
    if (slash == 0 || slash == std::string::npos) return path;
    const auto folder = os::resolve_path(files, std::string_view(path).substr(0, slash));
    return folder && *folder != "/" ? *folder + path.substr(slash) : path;
}

std::shared_ptr<const os::FileSystem> with_failures(std::shared_ptr<const os::FileSystem> files, Failures failures) {
    if (failures.empty()) return files;
    return std::make_shared<FailingFileSystem>(std::move(files), std::move(failures));
}

} // namespace gpuward::sources
