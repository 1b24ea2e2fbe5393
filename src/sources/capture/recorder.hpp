#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "os/folder.hpp"
#include "os/memory_file_system.hpp"
#include "sources/capture/manifest.hpp"

namespace gpuward::sources {

struct RecordedFiles {
    os::MemoryFileSystem files;
    Failures failures;
};

/// Passes each access on to a machine, and keeps the answer with every link on the way to it. What was read once is
/// answered from memory, so the recording is of one moment and no device is asked twice.
class FileRecorder final : public os::FileSystem {
public:
    explicit FileRecorder(os::Folder machine) : machine_(std::move(machine)) {}

    os::Io<std::string> read(const std::string& path, os::ReadMode mode, std::size_t limit) const override;
    os::Io<std::vector<std::string>> list(const std::string& path) const override;
    os::Io<std::string> read_link(const std::string& path) const override;
    os::Io<os::FileStatus> status(const std::string& path, bool follow_link) const override;
    os::Io<std::string> read_link_directly(const std::string& path) const override;

    /// Reads that have lasted `patience` are kept as hanging, and so is all that was not read below `hung_folders`.
    RecordedFiles finish(Seconds patience, const std::vector<std::string>& hung_folders) const;

private:
    using AccessKey = Failures::key_type;

    os::Io<os::MemoryFileSystem::StoredFile> learn(const std::string& path) const;
    int known_failure(const AccessKey& key) const;
    tl::unexpected<int> keep_failure(const AccessKey& key, int error) const;

    os::Folder machine_;
    mutable std::mutex mutex_; // never held while the machine is asked
    mutable RecordedFiles recording_;
    mutable std::set<std::string> read_files_;
    mutable std::map<std::string, std::vector<std::string>> listings_;
    mutable std::map<std::string, Clock::time_point> reads_under_way_;
};

} // namespace gpuward::sources
