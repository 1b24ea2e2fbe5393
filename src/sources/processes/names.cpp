#include "sources/processes/names.hpp"

#include <pwd.h>

#include <vector>

#include "base/text.hpp"

namespace gpuward::sources {
namespace {

constexpr Seconds user_name_lifetime{600};
constexpr std::size_t passwd_limit = 64 * MiB;

std::optional<std::string> name_in_passwd(std::string_view text, std::uint32_t uid) {
    while (!text.empty()) {
        auto line = take_line(text);
        const auto name = take_until(line, ':');
        take_until(line, ':');
        const bool is_entry = !name.empty() && name.find_first_of("#+-") != 0;
        if (is_entry && parse_unsigned(take_until(line, ':')) == uid) return std::string(name);
    }
    return std::nullopt;
}

std::optional<std::string> name_from_name_service(std::uint32_t uid) {
    passwd entry{};
    passwd* found = nullptr;
    std::vector<char> room(16 * KiB);
    if (::getpwuid_r(uid, &entry, room.data(), room.size(), &found) != 0 || found == nullptr) return std::nullopt;
    return entry.pw_name;
}

std::optional<std::string> find_user_name(const os::Folder& root, std::uint32_t uid) {
    const auto passwd_file = root.read("etc/passwd", os::ReadMode::to_end, passwd_limit);
    if (!passwd_file && !root.is_machine()) return find_user_name(os::Folder::machine(), uid);
    auto name = passwd_file ? name_in_passwd(*passwd_file, uid) : std::nullopt;
    if (name || !root.is_machine()) return name;
    return name_from_name_service(uid);
}

} // namespace

std::optional<std::string> listed_user_name(const os::Folder& root, std::uint32_t uid) {
    return name_in_passwd(root.read("etc/passwd", os::ReadMode::to_end, passwd_limit).value_or(""), uid);
}

Reading<std::string> UserNames::known(std::uint32_t uid) const {
    const std::lock_guard lock(mutex_);
    const auto found = answers_.find(uid);
    return found == answers_.end() ? Missing::timeout : found->second.name;
}

bool UserNames::is_fresh(std::uint32_t uid) const {
    const std::lock_guard lock(mutex_);
    const auto found = answers_.find(uid);
    return found != answers_.end() && Clock::now() - found->second.time < user_name_lifetime;
}

void UserNames::look_up(const os::Folder& root, std::uint32_t uid) {
    auto name = Reading<std::string>::from(find_user_name(root, uid), Missing::unsupported);
    const auto now = Clock::now();
    const std::lock_guard lock(mutex_);
    std::erase_if(answers_, [&](const auto& entry) { return now - entry.second.time > 2 * user_name_lifetime; });
    CachedName& answer = answers_[uid];
    // The earlier name is kept if this look-up fails, as it does while a directory server is down.
    answer = {name.or_else(answer.name), now};
}

PodNames read_pod_names(const os::Folder& root) {
    PodNames pods;
    for (const std::string& folder : root.list("var/log/pods").value_or(std::vector<std::string>())) {
        const auto parts = split(folder, '_'); // no Kubernetes name has an underscore
        if (parts.size() == 3) pods.emplace(parts[2], PodName{std::string(parts[1]), std::string(parts[0])});
    }
    return pods;
}

void name_pod(Ownership& owner, const PodNames& pods) {
    const auto pod = pods.find(owner.pod_uid);
    if (pod == pods.end()) return;
    owner.pod_name = pod->second.name;
    owner.pod_namespace = pod->second.in_namespace;
}

} // namespace gpuward::sources
