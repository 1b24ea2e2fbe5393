#include "cli/command.hpp"
#include "cli/settings.hpp"
#include "config/listing.hpp"
#include "os/files.hpp"

namespace gpuward::cli::config_cli {

constexpr args::Option options[] = {{"list", 0, "", "list every key, with its type, default and meaning"}};

constexpr args::Example examples[] = {
    {"gpuward config", "the settings in force"},
    {"gpuward config --config new.toml", "try a file before rolling it out"},
    {"gpuward config --list", "every key, as a file to start from"},
};

Result<int> run(Context& context, const args::Arguments& arguments) {
    if (arguments.has("list")) {
        os::print(context.json ? config::keys_json() : config::keys_toml());
        return 0;
    }
    const auto settings = settings_in_force(context, arguments);
    if (!settings) return pass_on(settings);
    os::print(context.json ? config::settings_json(*settings) : config::settings_toml(*settings));
    return 0;
}

extern const Command definition{
    {.name = "config",
     .summary = "print the settings in force",
     .description = "Settings come from --config FILE, else GPUWARD_CONFIG, else /etc/gpuward/config.toml where that "
                    "exists. Options win over the file. The output is itself a valid config file. A mistake in the "
                    "file is reported with its line, and exits with 1.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::config_cli
