#include "sources/capture/capture.hpp"

#include <sys/stat.h>

#include "base/json_writer.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "os/files.hpp"

namespace gpuward::cli::capture_cli {

constexpr args::Example examples[] = {
    {"sudo gpuward capture node.tar.gz", "save this node; root sees every process and the kernel's log"},
    {"gpuward --root node.tar.gz check", "run any command on it, anywhere"},
    {"ssh n1 gpuward capture - > n1.tar.gz", "save another node"},
};

Result<> check_destination(const std::string& path) {
    if (path == "-") {
        if (::isatty(STDOUT_FILENO) == 1) return fail_usage("a capture is not text; redirect it, or name a file");
        return {};
    }
    struct stat existing{};
    if (::stat(path.c_str(), &existing) == 0 ? !S_ISREG(existing.st_mode) : path.empty()) {
        return fail_usage("'{}' is not a file; name one, such as node.tar.gz, or - for standard output", path);
    }
    if (path.starts_with("/dev/std")) return fail_usage("name - for standard output");
    return {};
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    if (arguments.operands.size() != 1) return fail_usage("capture needs one file to write, such as node.tar.gz");
    if (context.origin.source > sources::SourceChoice::sysfs) {
        return fail_usage("a capture holds the kernel's files and NVML's answers, not a program's; leave out --source");
    }
    const std::string& path = arguments.operands.front();
    if (context.json && path == "-") return fail_usage("the capture takes standard output, so leave out --json");
    if (const auto usable = check_destination(path); !usable) return pass_on(usable);

    const auto capture = sources::take_capture(context.origin, context.request(Needs::nothing).timeout);
    if (!capture) return pass_on(capture);
    for (const std::string& remark : capture->remarks) os::tell(remark);
    // It may hold what only root could read.
    const auto written =
        path == "-" ? os::write_all(STDOUT_FILENO, capture->archive) : os::replace_file(path, capture->archive, 0600);
    if (!written) return pass_on(written);
    if (context.json) {
        JsonWriter json;
        json.begin_object().member("schema", 1).member("file", path).member("size_bytes", capture->archive.size());
        json.member("gpu_count", capture->gpus).member("process_count", capture->processes);
        os::print(json.end_object().finish());
    }
    os::tell(fmt::format("saved {} and {} ({}){}", counted(capture->gpus, "GPU"),
                         counted(capture->processes, "process"), format_bytes(capture->archive.size()),
                         path == "-" ? "" : "; replay with: gpuward --root " + shell_word(path)));
    return 0;
}

extern const Command definition{
    {.name = "capture",
     .summary = "save what gpuward reads on this node, for --root to replay",
     .operand_usage = "FILE",
     .operands = args::Operands::words,
     .description = "Writes a .tar.gz for a fault report or a test. Serial numbers, command lines and environments are "
                    "scrubbed. The host's name, the GPUs' UUIDs, and the names of GPU processes, their users, jobs and "
                    "pods are kept.",
     .examples = examples},
    run};

} // namespace gpuward::cli::capture_cli
