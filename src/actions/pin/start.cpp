#include "actions/pin/start.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "actions/pin/binding.hpp"
#include "base/text.hpp"
#include "os/child.hpp"
#include "os/files.hpp"

namespace gpuward::pin {
namespace {

int tell_cannot_execute(const std::string& name, int error) {
    os::tell(fmt::format("cannot run '{}': {}", name, describe_errno(error)));
    return error == ENOENT ? 127 : 126;
}

/// Binding only makes a command faster, so the command is started even where it fails.
void bind_if_possible(const PinPlan& plan) {
    Result<> bound = plan.cpus.empty() ? Result<>() : bind_to_cpus(plan.cpus);
    if (bound && !plan.numa_nodes.empty()) bound = bind_to_memory(plan.numa_nodes);
    if (!bound) os::tell(bound.error().message);
}

} // namespace

Result<> set_variables(const visibility::Changes& changes) {
    for (const visibility::Change& change : changes) {
        const std::string name(change.name);
        ::unsetenv(name.c_str()); // every copy of it, as programs differ on which of two they take
        if (change.value && ::setenv(name.c_str(), change.value->c_str(), 1) != 0) return fail_system(errno, name);
    }
    return {};
}

Result<int> become_command(const PinPlan& plan, std::span<const std::string> command) {
    if (!plan.hidden_files.empty()) {
        if (const auto hidden = hide_render_nodes(plan.hidden_files); !hidden) return pass_on(hidden);
    }
    bind_if_possible(plan);
    if (const auto set = set_variables(plan.variables); !set) return pass_on(set);
    ::execvp(command.front().c_str(), os::pointers_to(command).data());
    return tell_cannot_execute(command.front(), errno);
}

std::optional<int> reject_unusable_command(const std::string& name) {
    const auto path = own_variable("PATH");
    const bool has_folder = contains(name, "/");
    if (!has_folder && path.value_or("").empty()) return std::nullopt;
    int error = ENOENT;
    for (const std::string_view folder : has_folder ? std::vector<std::string_view>{""} : split(*path, ':')) {
        const std::string candidate = folder.empty() ? name : fmt::format("{}/{}", folder, name);
        if (::access(candidate.c_str(), X_OK) == 0) return std::nullopt;
        if (errno == EACCES) error = EACCES;
    }
    return tell_cannot_execute(name, error);
}

} // namespace gpuward::pin
