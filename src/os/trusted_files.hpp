#pragma once

#include <string>

#include "base/result.hpp"
#include "base/units.hpp"
#include "os/fd.hpp"

// Files whose content decides verdicts, in a folder where another user may have planted something.
namespace gpuward::os {

/// The path without links. It fails where another user could have chosen which folder that is. The folder itself may
/// belong to anyone to whom root or the caller gave it, such as a service's user.
Result<std::string> trusted_folder(const std::string& path);
/// Likewise, after making it and its parents where they are missing.
Result<std::string> make_trusted_folder(const std::string& path);

/// Fails unless it is a plain file with one name, which only root, the caller or the folder's owner can write.
Result<> check_trusted_file(const std::string& path);

/// Opens only such a file, and follows no link. One that it creates has `mode` whatever the umask is, and belongs to
/// the folder's owner.
Result<Fd> open_trusted_file(const std::string& path, int flags, unsigned mode = 0644);

/// Holds a lock until the descriptor is closed. The file is private, since whoever can open it can hold the lock.
/// EWOULDBLOCK where another still has it after `patience`.
Result<Fd> lock_private_file(const std::string& path, Seconds patience);

} // namespace gpuward::os
