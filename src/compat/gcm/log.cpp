#include "compat/gcm/log.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "export/sinks/files.hpp"
#include "os/files.hpp"

namespace gpuward::gcm {
namespace {

constexpr std::string_view level_names[] = {"DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"};

Result<> make_folders_above(const std::string& path) {
    for (std::size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
        const std::string folder = path.substr(0, end);
        struct stat facts{};
        if (::lstat(folder.c_str(), &facts) != 0) {
            if (::mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST)
                return fail_system(errno, "cannot make " + folder);
        } else if (S_ISLNK(facts.st_mode) && facts.st_uid != 0 && facts.st_uid != ::geteuid()) {
            return fail("{} is another user's link, and is not followed", folder);
        }
    }
    return {};
}

} // namespace

Result<std::unique_ptr<exporter::Destination>> open_rotated_file(const std::string& path) {
    return make_folders_above(path).and_then([&] { return exporter::open_line_file(path, {1 * MiB, 2}); });
}

Result<Log> Log::open(const Values& values, std::string subject, std::string_view host) {
    const std::string level = values.text("log_level");
    const auto* named = std::ranges::find_if(level_names, [&](auto name) { return equal_ignoring_case(name, level); });
    if (named == std::end(level_names))
        return fail_usage("--log-level: '{}' is not one of {}", level, join(level_names, ", "));
    auto destination = open_rotated_file(
        values.is_on("stdout") ? "-" : fmt::format("{}/{}_logs/{}.log", values.text("log_folder"), subject, host));
    if (!destination) os::tell("no log is kept: " + destination.error().message);
    Log log;
    log.subject_ = std::move(subject);
    log.least_ = static_cast<Level>(named - std::begin(level_names));
    if (destination) log.destination_ = std::move(*destination);
    return log;
}

void Log::write(Level level, std::string_view text) const {
    if (!destination_ || level < least_) return;
    const std::atomic<bool> never{false};
    destination_->deliver(fmt::format("[{}] - [{}] - [{}] - {}\n", format_time(std::chrono::system_clock::now()),
                                      level_names[static_cast<int>(level)], subject_, printable(trim(text))),
                          never);
}

} // namespace gpuward::gcm
