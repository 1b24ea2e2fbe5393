#pragma once

#include <optional>
#include <vector>

#include "sources/leases/lease_board.hpp"

// What a lease or a waiter says about itself. It stands in a slot of the board, one mark for each word.
namespace gpuward::sources {

using NoteSlot = std::uint32_t;
constexpr int note_slot_bits = 13;
constexpr NoteSlot note_slots = 1U << note_slot_bits;

struct RunNote {
    NoteSlot slot = 0;
    std::uint64_t since = 0;                     // as mark_time_now gives it
    int pid = 0;                                 // only its own word, and a number of its own PID namespace
    std::optional<NoteSlot> outermost{};         // the lease within which it runs, or the first of several
    std::optional<std::uint64_t> memory_bytes{}; // --min-free, which is rounded up to KiB
    bool share = false;
    bool in_library = false;
    std::optional<std::size_t> count{};     // of a waiter
    std::vector<std::uint64_t> gpu_words{}; // of a waiter, from `gpu_words_of`; none where any GPU will do

    /// Names it for a whole boot. The processes of a lease carry this number.
    std::uint64_t tag() const;
    /// What a library's host carries while it waits.
    std::uint64_t waiting_tag() const { return tag() + 1; }
};

/// A set of GPUs in few words: one for each device, with a bit for each partition.
std::vector<std::uint64_t> gpu_words_of(const std::vector<std::string>& gpu_ids);
bool gpu_words_include(const std::vector<std::uint64_t>& words, std::string_view gpu_id);

/// Finds it a slot that is free.
Result<> publish_note(const LeaseBoard& board, RunNote& note);
/// In the slot that it has.
Result<> put_note(const LeaseBoard& board, const RunNote& note);
/// Readers find the old PID or the new one, and never none.
Result<> change_note_pid(const LeaseBoard& board, RunNote& note, int pid);
void remove_note(const LeaseBoard& board, NoteSlot slot);
std::optional<RunNote> read_note(const LeaseBoard& board, NoteSlot slot);

} // namespace gpuward::sources
