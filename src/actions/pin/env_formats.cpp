#include "actions/pin/env_formats.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward::pin {
namespace {

using visibility::Stack;
using Flags = std::vector<std::string>;

void add_flag(Flags& flags, std::string_view name, std::string value) {
    flags.emplace_back(name);
    flags.push_back(std::move(value));
}

/// By number, since the image may lack the group or give its name to another.
void add_group_flags(Flags& flags, const std::vector<std::string>& files, const os::Folder& root) {
    constexpr std::uint32_t read_and_write = S_IROTH | S_IWOTH;
    std::set<std::uint32_t> groups;
    for (const std::string& file : files) {
        const auto facts = root.status(file.substr(1));
        const bool open_to_all = facts && (facts->mode & read_and_write) == read_and_write;
        if (facts && (facts->gid != 0 || !open_to_all)) groups.insert(facts->gid);
    }
    for (const std::uint32_t group : groups) add_flag(flags, "--group-add", std::to_string(group));
}

Result<> add_rocm_flags(Flags& flags, ContainerEngine engine, const Gpus& gpus, const visibility::Machine& machine,
                        const os::Folder& root) {
    std::vector<std::string> files;
    files.reserve(machine.rocm_controls.size() + 1 + gpus.size());
    for (const visibility::DeviceFile& control : machine.rocm_controls) files.push_back(control.path);
    const bool hygon = std::ranges::any_of(gpus, [&](int gpu) { return machine[gpu].hygon; });
    if (hygon && machine.lacks_mkfd) files.emplace_back("/dev/mkfd");
    for (const int gpu : gpus) {
        if (machine[gpu].file.path.empty()) return fail("the render node of GPU {} is not known", gpu);
        files.push_back(machine[gpu].file.path);
    }
    for (const std::string& file : files) add_flag(flags, "--device", file);
    if (engine == ContainerEngine::rootless_podman) {
        add_flag(flags, "--group-add", "keep-groups");
    } else {
        add_group_flags(flags, files, root);
    }
    // Hygon's images expect the host's driver libraries there.
    if (hygon && root.exists("opt/hyhal")) add_flag(flags, "--volume", "/opt/hyhal:/opt/hyhal:ro");
    return {};
}

void add_nvidia_flags(Flags& flags, ContainerEngine engine, const Gpus& gpus, const visibility::Machine& machine) {
    const std::string list = visibility::cuda_list(machine, gpus, false);
    if (engine == ContainerEngine::docker) {
        // Docker reads the value as CSV, so a list needs quotes that reach it.
        return add_flag(flags, "--gpus", gpus.size() > 1 ? "\"device=" + list + '"' : "device=" + list);
    }
    for (const auto name : split(list, ',')) add_flag(flags, "--device", fmt::format("nvidia.com/gpu={}", name));
}

/// Inside, the runtimes count in their own order whatever that of the flags, so another order takes variables.
void add_variable_flags(Flags& flags, const Gpus& on_rocm, const Gpus& on_cuda, visibility::PinStyle style,
                        const visibility::Machine& machine) {
    const visibility::Machine inside =
        visibility::keeping_only(visibility::keeping_only(machine, on_rocm, Stack::rocm), on_cuda, Stack::cuda);
    const bool in_order = inside.reachable(Stack::rocm) == on_rocm && inside.reachable(Stack::cuda) == on_cuda;
    if (in_order && style == visibility::PinStyle::rocr) return;
    Gpus all = on_rocm;
    all.insert(all.end(), on_cuda.begin(), on_cuda.end());
    for (const visibility::Change& change : visibility::pin(inside, all, style)) {
        if (change.value && !change.value->empty())
            add_flag(flags, "--env", fmt::format("{}={}", change.name, *change.value));
    }
}

std::string fish_word(std::string_view text) {
    if (!text.empty() && shell_word(text) == text) return std::string(text);
    std::string word = "'";
    for (const char letter : text) {
        if (letter == '\'' || letter == '\\') word += '\\';
        word += letter;
    }
    return word + "'";
}

} // namespace

std::string sh_text(const visibility::Changes& variables) {
    return join(visibility::shell_commands(variables), ";\n") + ";\n";
}

std::string fish_text(const visibility::Changes& variables) {
    // Erasing what is not set fails, so the commands that decide the status come last.
    std::string erased, set;
    for (const visibility::Change& change : variables) {
        if (change.value) {
            set += fmt::format("set -gx {} {};\n", change.name, fish_word(*change.value));
        } else {
            erased += fmt::format("set -e {};\n", change.name);
        }
    }
    return erased + set;
}

Result<Flags> container_flags(ContainerEngine engine, const Gpus& gpus, visibility::PinStyle style,
                              const visibility::Machine& machine, const os::Folder& root) {
    Gpus on_rocm, on_cuda;
    for (const int gpu : gpus) (machine[gpu].stack == Stack::rocm ? on_rocm : on_cuda).push_back(gpu);
    Flags flags;
    if (!on_rocm.empty()) {
        if (const auto added = add_rocm_flags(flags, engine, on_rocm, machine, root); !added) return pass_on(added);
    }
    if (!on_cuda.empty()) add_nvidia_flags(flags, engine, on_cuda, machine);
    add_variable_flags(flags, on_rocm, on_cuda, style, machine);
    return flags;
}

} // namespace gpuward::pin
