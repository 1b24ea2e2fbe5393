#include "health/gatherer.hpp"

#include <algorithm>
#include <mutex>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "health/acknowledged_file.hpp"
#include "health/kernel_log_reader.hpp"
#include "os/files.hpp"

namespace gpuward::health {
namespace {

bool runs_check(const CheckRequest& request, std::string_view name) {
    return std::any_of(request.checks.begin(), request.checks.end(),
                       [&](const checks::Check* check) { return check->name == name; });
}

/// The time of boot serves where there is no boot id, though it shifts when the clock is set.
std::string read_boot(const os::Folder& root) {
    if (const auto id = root.read_text("proc/sys/kernel/random/boot_id")) return valid_utf8(*id);
    const std::string stat = root.read("proc/stat", os::ReadMode::head).value_or("");
    for (const std::string_view line : split_lines(stat)) {
        if (line.starts_with("btime ")) return valid_utf8(line);
    }
    return {};
}

std::optional<double> read_uptime(const os::Folder& root) {
    const std::string text = root.read_text("proc/uptime").value_or("");
    std::string_view words = text;
    return parse_decimal(take_word(words));
}

} // namespace

struct Gatherer::Shared {
    std::mutex mutex;
    checks::Surroundings found;
    KernelLogReader log_reader; // one task at a time has it

    template <class T>
    void publish(T checks::Surroundings::* member, std::type_identity_t<T> value) {
        const std::lock_guard lock(mutex);
        found.*member = std::move(value);
    }
};

Gatherer::Gatherer(const sources::Origin& origin, const config::Settings& settings, const CheckRequest& request)
    : origin_(origin),
      timeout_(settings.read_timeout),
      state_folder_(request.state_folder),
      wants_log_(runs_check(request, "kernel-log")),
      shared_(std::make_shared<Shared>()) {
    const config::GpuCountSettings& count = settings.checks.gpu_count;
    if (runs_check(request, "gpu-count") && count.enabled && count.use_gres_conf && !count.expect_gpus) {
        gres_file_ = settings.slurm.gres_conf;
    }
    // It may be a slow pipe, so it has no deadline.
    if (wants_log_ && request.kernel_log_file) saved_log_ = read_saved_log(*request.kernel_log_file);
}

void Gatherer::submit(std::string key, std::function<void(Shared&)> read) {
    pool_.submit(std::move(key), [shared = shared_, read = std::move(read)] { read(*shared); });
}

void Gatherer::start() {
    deadline_ = deadline_after(timeout_);
    const os::Folder root = origin_.root;
    pool_.begin();
    if (state_folder_) {
        shared_->publish(&checks::Surroundings::acknowledged,
                         fail("reading {} took too long", acknowledged_path(*state_folder_)));
        submit("state", [root, folder = *state_folder_](Shared& shared) {
            shared.publish(&checks::Surroundings::boot, read_boot(root));
            shared.publish(&checks::Surroundings::acknowledged, load_acknowledged(folder));
        });
    }
    if (gres_file_) {
        shared_->publish(&checks::Surroundings::gres, fail("reading gres.conf took too long"));
        const std::string node = config::slurm_node_name(origin_.host_name());
        submit("gres", [root, file = *gres_file_, node](Shared& shared) {
            shared.publish(&checks::Surroundings::gres, config::load_gres(root, file, node));
        });
    }
    if (wants_log_ && !saved_log_) {
        shared_->publish(&checks::Surroundings::log,
                         checks::KernelEvents::none(Missing::timeout, "reading /dev/kmsg took too long"));
        submit("log", [root](Shared& shared) {
            shared.publish(&checks::Surroundings::log, shared.log_reader.read(root));
            shared.publish(&checks::Surroundings::uptime_s, read_uptime(root));
        });
    }
}

checks::Surroundings Gatherer::finish() {
    pool_.wait(deadline_);
    pool_.abandon();
    const std::lock_guard lock(shared_->mutex);
    checks::Surroundings found = std::exchange(shared_->found, {});
    if (saved_log_) found.log = *saved_log_;
    return found;
}

} // namespace gpuward::health
