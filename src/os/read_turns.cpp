#include "os/read_turns.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "os/back_off.hpp"
#include "os/fd.hpp"
#include "os/files.hpp"

namespace gpuward::os {

struct ReadTurns::TurnSlot {
    pthread_mutex_t reader;
    std::atomic<std::uint64_t> key; // 0 until the holder has filled in the slot
    std::atomic<Clock::time_point> began;
    std::atomic<std::uint32_t> answers;
    std::atomic<bool> vouched_for;
};

namespace {

using TurnSlot = ReadTurns::TurnSlot;

constexpr std::size_t slot_count = 256;
constexpr std::size_t table_bytes = slot_count * sizeof(TurnSlot);
constexpr std::size_t most_slots_tried = 8;
constexpr std::chrono::milliseconds vouched_after{20};
constexpr std::chrono::milliseconds passed_over_after{250};

/// In /dev/shm another user could have taken the name, and mounted a file there that hangs or lies about its owner.
Fd open_table(const Fd& folder, const std::string& name) {
    constexpr int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    if (::geteuid() == 0) return Fd(::openat(folder.get(), name.c_str(), flags));
    constexpr long openat2_call = 437;
    constexpr std::uint64_t resolve_no_xdev = 0x01;
    const std::uint64_t how[] = {flags, 0, resolve_no_xdev};
    return Fd(static_cast<int>(::syscall(openat2_call, folder.get(), name.c_str(), how, sizeof how)));
}

/// It gets its name only once it is whole, and never replaces one that another command has just made.
void make_table(const Fd& folder, const std::string& name) {
    std::vector<TurnSlot> slots(slot_count);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    for (TurnSlot& slot : slots) pthread_mutex_init(&slot.reader, &attributes);
    pthread_mutexattr_destroy(&attributes);

    const Fd draft(::openat(folder.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
    if (!draft || !write_all(draft.get(), {reinterpret_cast<const char*>(slots.data()), table_bytes})) return;
    const std::string path = fmt::format("/proc/self/fd/{}", draft.get());
    [[maybe_unused]] const int linked = ::linkat(AT_FDCWD, path.c_str(), folder.get(), name.c_str(), AT_SYMLINK_FOLLOW);
}

bool is_our_table(const Fd& file) {
    struct stat facts{};
    return ::fstat(file.get(), &facts) == 0 && facts.st_mode == (S_IFREG | 0600) && facts.st_uid == ::geteuid() &&
           facts.st_nlink == 1 && facts.st_size == table_bytes;
}

/// It never blocks: the kernel knows a holder by its thread id, and would take a waiter that is killed with the same
/// id in another PID namespace for the holder.
bool try_to_take(TurnSlot& slot) {
    const int error = ::pthread_mutex_trylock(&slot.reader);
    return error == 0 || (error == EOWNERDEAD && ::pthread_mutex_consistent(&slot.reader) == 0);
}

bool is_worth_waiting_for(const TurnSlot& slot, std::uint64_t key, Clock::time_point arrived) {
    const std::uint64_t held_for = slot.key;
    if (held_for == 0) return Clock::now() < arrived + passed_over_after;
    return held_for == key &&
           (slot.vouched_for || Clock::now() < std::min(slot.began.load(), arrived) + passed_over_after);
}

} // namespace

std::shared_ptr<ReadTurns> ReadTurns::open(const std::string& root) {
    const std::string place = root + (::geteuid() == 0 ? "/run" : "/dev/shm");
    const Fd folder(::open(place.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!folder) return nullptr;
    const std::string name = fmt::format("gpuward-turns-v1-{}", ::geteuid()); // a new TurnSlot needs a new version
    Fd file = open_table(folder, name);
    if (!file && errno == ENOENT) {
        make_table(folder, name);
        file = open_table(folder, name);
    }
    if (!file || !is_our_table(file)) return nullptr;
    void* table = ::mmap(nullptr, table_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    return table == MAP_FAILED ? nullptr : std::make_shared<ReadTurns>(static_cast<TurnSlot*>(table));
}

ReadTurns::Turn ReadTurns::take(const std::string& name) {
    const std::uint64_t hash = std::hash<std::string>()(name);
    const std::uint64_t key = hash | 1;
    const auto arrived = Clock::now();
    for (std::size_t tried = 0; tried < most_slots_tried; ++tried) {
        TurnSlot& slot = slots_[(hash + tried) % slot_count];
        const std::uint32_t answers = slot.answers;
        BackOff pauses{.pause = Seconds{50e-6}, .longest_pause = Seconds{0.05}};
        do {
            if (try_to_take(slot)) return hold(slot, key);
            // One answer lets everyone go. A queue would make a slow device look hung to the last in line.
            if (slot.answers != answers) return nullptr;
        } while (is_worth_waiting_for(slot, key, arrived) && pauses.wait());
    }
    return nullptr;
}

ReadTurns::Turn ReadTurns::hold(TurnSlot& slot, std::uint64_t key) {
    slot.vouched_for = false;
    slot.began = Clock::now();
    slot.key = key;
    const std::lock_guard lock(mutex_);
    held_.push_back(&slot);
    return {&slot, [self = shared_from_this()](TurnSlot* ended) {
                const std::lock_guard ending(self->mutex_);
                std::erase(self->held_, ended);
                ended->key = 0;
                ++ended->answers;
                ::pthread_mutex_unlock(&ended->reader);
            }};
}

void ReadTurns::vouch_for_slow_reads() {
    const std::lock_guard lock(mutex_);
    for (TurnSlot* slot : held_) {
        if (Clock::now() > slot->began.load() + vouched_after) slot->vouched_for = true;
    }
}

} // namespace gpuward::os
