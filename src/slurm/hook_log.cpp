#include "slurm/hook_log.hpp"

#include <fcntl.h>

#include <cerrno>

#include "base/safe_text.hpp"
#include "base/units.hpp"
#include "os/files.hpp"

namespace gpuward::slurm {

HookLog::HookLog(std::string subject, const std::string& file, bool use_syslog)
    : subject_(std::move(subject)), use_syslog_(use_syslog) {
    if (use_syslog_) ::openlog("gpuward", LOG_PID, LOG_DAEMON);
    if (file.empty()) return;
    file_ = os::Fd(::open(file.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0640));
    if (!file_) problem(fail_system(errno, fmt::format("cannot open {}", file)).value().message);
}

void HookLog::write(int priority, std::string_view text) const {
    const std::string line = printable(fmt::format("{}: {}", subject_, text));
    os::print_error(fmt::format("gpuward: {}\n", line));
    if (use_syslog_) ::syslog(priority, "%s", line.c_str());
    if (file_)
        static_cast<void>(
            os::write_all(file_.get(), fmt::format("{} {}\n", format_time(std::chrono::system_clock::now()), line)));
}

} // namespace gpuward::slurm
