#include "actions/selftest/libraries.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <vector>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "os/child.hpp"

namespace gpuward::selftest {
namespace {

/// Only a development package has the name without a number.
std::vector<std::string> versions_of(std::string_view name) {
    std::vector<std::string> names{std::string(name)};
    for (int release = 9; release >= 4; --release) names.push_back(fmt::format("{}.{}", name, release));
    return names;
}

std::vector<std::string> runtime_names(Vendor vendor) {
    if (vendor == Vendor::nvidia) return {"libcuda.so.1"};
    std::vector<std::string> names = versions_of("libamdhip64.so");
    if (vendor == Vendor::hygon) names.insert(names.begin(), {"libgalaxyhip.so", "libgalaxyhip.so.5"});
    return names;
}

/// Each ends in a slash, but for the empty one that stands for the loader's own search.
std::vector<std::string> usual_folders(Vendor vendor) {
    std::vector<std::string> folders{""};
    if (vendor == Vendor::nvidia) return folders;
    for (const char* variable : {"ROCM_PATH", "HIP_PATH"}) {
        const std::string_view top = own_variable(variable).value_or("");
        if (top.starts_with('/')) folders.push_back(fmt::format("{}/lib/", top));
    }
    if (vendor == Vendor::hygon) folders.insert(folders.end(), {"/opt/dtk/lib/", "/opt/dtk/hip/lib/"});
    if (vendor == Vendor::amd) folders.emplace_back("/opt/rocm/lib/");
    return folders;
}

/// The error is the loader's, for a library that is there and does not load; otherwise it is empty.
/// Where the folders are only our guesses, root takes nothing from them that another user could have put there.
Result<void*> load_first(const std::vector<std::string>& folders, const std::vector<std::string>& names,
                         bool are_guesses = false) {
    std::string refusal;
    for (const std::string& folder : folders) {
        for (const std::string& name : names) {
            const std::string path = folder + name;
            if (are_guesses && !folder.empty() && ::geteuid() == 0 && !os::is_safe_for_root(path)) {
                if (::access(path.c_str(), F_OK) == 0) refusal = "another user could have changed " + path;
                continue;
            }
            if (void* library = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
            const std::string_view error = ::dlerror();
            const bool is_absent = error.starts_with(path + ": ") && contains(error, "No such file");
            if (refusal.empty() && !is_absent) refusal = error;
        }
    }
    return fail("{}", refusal);
}

} // namespace

Result<void*> load_runtime_library(Vendor vendor, const std::string& folder) {
    const std::vector<std::string> names = runtime_names(vendor);
    if (!folder.empty() && !folder.starts_with('/')) return fail("selftest.runtime_folder must start with a slash");
    auto library = folder.empty() ? load_first(usual_folders(vendor), names, true) : load_first({folder + "/"}, names);
    if (library) return library;
    if (!library.error().message.empty()) return fail("{} was not loaded: {}", names.front(), library.error().message);
    return fail("{} is not {}", names.front(), folder.empty() ? "installed" : "in " + folder);
}

void* load_compiler_library(void* hip) {
    link_map* loaded = nullptr;
    ::dlinfo(hip, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
    const std::string path = loaded != nullptr ? loaded->l_name : "";
    return load_first({path.substr(0, path.rfind('/') + 1), ""}, versions_of("libhiprtc.so")).value_or(hip);
}

} // namespace gpuward::selftest
