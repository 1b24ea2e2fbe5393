#pragma once

#include <span>

#include "cli/context.hpp"
#include "config/settings.hpp"

namespace gpuward::cli {

/// An option that sets one key of the config file.
struct KeyOption {
    std::string_view option;
    std::string_view key;
};

/// Lays --read-timeout and these options over the settings.
Result<> apply_options(config::Settings& settings, const Context& context, const args::Arguments& arguments,
                       std::span<const KeyOption> options);

/// The config file's settings, with the same laid over them.
Result<config::Settings> settings_in_force(const Context& context, const args::Arguments& arguments,
                                           std::span<const KeyOption> options = {});

/// For a user's command. A user cannot mend the node's config file, so a fault in it is told and is no failure.
config::Settings settings_or_defaults(const Context& context);

} // namespace gpuward::cli
