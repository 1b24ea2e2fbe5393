#pragma once

#include <functional>
#include <optional>
#include <string>

#include "store/database.hpp"

namespace gpuward::store {

/// Long enough for a crowd of our own writers, each of which takes milliseconds.
constexpr Seconds usual_patience{1};

/// history.db in a state folder. Any call can hang with the disk, so use it only in a worker.
class Store {
public:
    enum class Access : std::uint8_t { read, write };
    using Work = std::function<void(Database&)>;

    /// A writer makes the store where there is none, and sets one aside that it finds damaged.
    Store(std::string folder, Access access, Seconds patience = usual_patience)
        : folder_(std::move(folder)), access_(access), patience_(patience) {}

    /// `work` sees the store as it was at one moment. The error is ENOENT where there is no store.
    Result<> read(const Work& work) { return transact(Access::read, work); }
    /// All of `work` is stored, or none.
    Result<> write(const Work& work) { return transact(Access::write, work); }

    /// Fails once a reader that never ends has kept the write-ahead log growing. Samples then wait, and faults do not.
    Result<> check_room() const;
    /// Moves all that was written into the one file.
    void checkpoint();

private:
    Result<> transact(Access intent, const Work& work);
    Result<> connect();
    Result<> create(const std::string& set_aside_as = {});
    Error set_aside(const Error& damage);

    std::string folder_;
    Access access_;
    Seconds patience_;
    std::string path_;
    std::optional<Database> database_;
};

} // namespace gpuward::store
