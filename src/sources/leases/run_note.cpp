#include "sources/leases/run_note.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "model/gpu.hpp"

namespace gpuward::sources {
namespace {

// A mark's value is the slot (13 bits), the word's number (10), a 0 that keeps neighbours from merging, and the word.
constexpr int word_bits = 36;
constexpr int word_number_shift = word_bits + 1;
constexpr int slot_shift = word_number_shift + 10;
constexpr std::uint64_t largest_word = (std::uint64_t{1} << word_bits) - 1;
constexpr std::uint64_t words_in_a_slot = 1024;

enum WordNumber : std::uint8_t { since_word, who_word, memory_word, request_word, first_gpu_word };

constexpr std::uint64_t outermost_values = std::uint64_t{2} * note_slots;
constexpr std::uint64_t shares_flag = 1, library_flag = 2, request_flags = 4;
constexpr int partitions_in_a_word = 8;

MarkRange range_of_slot(NoteSlot slot) {
    return {std::uint64_t{slot} << slot_shift, std::uint64_t{slot + 1} << slot_shift};
}

std::uint64_t word_mark(NoteSlot slot, std::uint64_t number, std::uint64_t word) {
    return range_of_slot(slot).first | number << word_number_shift | std::min(word, largest_word);
}

std::uint64_t who_mark(const RunNote& note) {
    const std::uint64_t outermost = note.outermost ? *note.outermost + 1 : 0;
    // With the PID in the low bits, the marks of two PIDs in a row would merge while one replaces the other.
    return word_mark(note.slot, who_word, static_cast<std::uint64_t>(note.pid) * outermost_values + outermost);
}

std::vector<std::uint64_t> marks_of_note(const RunNote& note) {
    std::vector<std::uint64_t> marks{who_mark(note)};
    if (note.memory_bytes)
        marks.push_back(word_mark(note.slot, memory_word, *note.memory_bytes / KiB + (*note.memory_bytes % KiB != 0)));
    const std::uint64_t request =
        note.count.value_or(0) * request_flags | (note.share ? shares_flag : 0) | (note.in_library ? library_flag : 0);
    if (request != 0) marks.push_back(word_mark(note.slot, request_word, request));
    if (first_gpu_word + note.gpu_words.size() <= words_in_a_slot) {
        for (std::size_t at = 0; at < note.gpu_words.size(); ++at)
            marks.push_back(word_mark(note.slot, first_gpu_word + at, note.gpu_words[at]));
    }
    marks.push_back(word_mark(note.slot, since_word, note.since));
    return marks;
}

std::vector<std::uint64_t> marks_in_slot(const LeaseBoard& board, NoteSlot slot) {
    std::vector<std::uint64_t> marks;
    board.search(MarkKind::noted, range_of_slot(slot), [&](const Mark& mark) {
        if (mark.value) marks.push_back(*mark.value);
        return false;
    });
    return marks;
}

std::uint64_t word_of_gpu(std::string_view gpu_id) {
    const std::string_view device = device_of(gpu_id);
    const std::uint64_t partition = parse_unsigned(last_name(gpu_id)).value_or(0);
    const std::uint64_t hash = mark_hash(device) + partition / partitions_in_a_word;
    return (hash << partitions_in_a_word | 1U << partition % partitions_in_a_word) & largest_word;
}

bool are_of_one_device(std::uint64_t word, std::uint64_t other) {
    return word >> partitions_in_a_word == other >> partitions_in_a_word;
}

} // namespace

std::uint64_t RunNote::tag() const {
    return std::uint64_t{1} << 62 | (since << note_slot_bits | slot) << 1;
}

std::vector<std::uint64_t> gpu_words_of(const std::vector<std::string>& gpu_ids) {
    std::vector<std::uint64_t> words;
    for (const std::string& id : gpu_ids) {
        const std::uint64_t own = word_of_gpu(id);
        const auto word = std::ranges::find_if(words, [&](std::uint64_t each) { return are_of_one_device(each, own); });
        (word == words.end() ? words.emplace_back() : *word) |= own;
    }
    return words;
}

bool gpu_words_include(const std::vector<std::uint64_t>& words, std::string_view gpu_id) {
    if (words.empty()) return true;
    const std::uint64_t own = word_of_gpu(gpu_id);
    return std::ranges::any_of(words,
                               [&](std::uint64_t word) { return are_of_one_device(word, own) && (word & own) == own; });
}

Result<> publish_note(const LeaseBoard& board, RunNote& note) {
    constexpr int most_tries = 64;
    for (int tries = 0; tries < most_tries; ++tries) {
        note.slot = mark_hash(fmt::format("{} {}", note.pid, Clock::now().time_since_epoch().count())) % note_slots;
        if (!marks_in_slot(board, note.slot).empty()) continue;
        Result<> put = put_note(board, note);
        // Of two runs that take one slot at the same moment, at least one sees the other here.
        const std::vector<std::uint64_t> own = marks_of_note(note);
        const auto is_own = [&](std::uint64_t mark) { return std::ranges::count(own, mark) > 0; };
        if (put && std::ranges::all_of(marks_in_slot(board, note.slot), is_own)) return {};
        remove_note(board, note.slot);
        if (!put) return put;
    }
    return fail("too many runs hold or wait for GPUs on this node; there is room for {}", note_slots);
}

Result<> put_note(const LeaseBoard& board, const RunNote& note) {
    for (const std::uint64_t mark : marks_of_note(note)) {
        if (auto put = board.put(MarkKind::noted, mark); !put) return put;
    }
    return {};
}

Result<> change_note_pid(const LeaseBoard& board, RunNote& note, int pid) {
    if (pid == note.pid) return {};
    const std::uint64_t before = who_mark(note);
    note.pid = pid;
    return board.put(MarkKind::noted, who_mark(note)).map([&] {
        board.remove(MarkKind::noted, MarkRange::only(before));
    });
}

void remove_note(const LeaseBoard& board, NoteSlot slot) {
    board.remove(MarkKind::noted, range_of_slot(slot));
}

std::optional<RunNote> read_note(const LeaseBoard& board, NoteSlot slot) {
    RunNote note{slot};
    bool has_since = false;
    for (const std::uint64_t mark : marks_in_slot(board, slot)) {
        const std::uint64_t number = (mark >> word_number_shift) % words_in_a_slot, word = mark & largest_word;
        if (number == since_word) {
            note.since = word;
            has_since = true;
        } else if (number == who_word) {
            note.pid = static_cast<int>(word / outermost_values);
            if (word % outermost_values != 0) note.outermost = static_cast<NoteSlot>(word % outermost_values - 1);
        } else if (number == memory_word) {
            note.memory_bytes = word * KiB;
        } else if (number == request_word) {
            note.share = (word & shares_flag) != 0;
            note.in_library = (word & library_flag) != 0;
            if (word >= request_flags) note.count = word / request_flags;
        } else {
            note.gpu_words.push_back(word);
        }
    }
    return has_since ? std::optional(std::move(note)) : std::nullopt;
}

} // namespace gpuward::sources
