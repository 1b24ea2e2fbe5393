#pragma once

#include <memory>
#include <string>

#include "compat/gcm/parameters.hpp"
#include "export/sinks/destination.hpp"

namespace gpuward::gcm {

/// Rotated as GCM rotates its files. The folders above it are made.
Result<std::unique_ptr<exporter::Destination>> open_rotated_file(const std::string& path);

enum class Level : std::uint8_t { debug, info, warning, error, critical };

constexpr Parameter log_level_parameter{
    {"log-level", 0, "LEVEL", "DEBUG, INFO, WARNING, ERROR or CRITICAL"}, Kind::text, "INFO"};

/// GCM's own log. Where it cannot be written, that is said once and the work goes on.
class Log {
public:
    /// It goes to LOG_FOLDER/`subject`_logs/`host`.log, or with --stdout there.
    static Result<Log> open(const Values& values, std::string subject, std::string_view host);

    void write(Level level, std::string_view text) const;

private:
    std::string subject_;
    Level least_ = Level::info;
    std::shared_ptr<exporter::Destination> destination_;
};

} // namespace gpuward::gcm
