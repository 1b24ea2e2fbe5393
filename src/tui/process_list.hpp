#pragma once

#include "model/process_fields.hpp"
#include "tui/frame.hpp"
#include "tui/state.hpp"

namespace gpuward::tui {

struct ProcessGroup {
    std::string label;
    std::size_t first = 0; // its first row
    std::size_t processes = 0;
    std::uint64_t known_bytes = 0; // for ranking
    std::string memory_text;
    std::vector<int> gpus;
};

/// The rows that the user's focus and filter leave, sorted and grouped. It points into the live snapshot.
struct ProcessListing {
    std::vector<ProcessRow> rows;
    std::vector<ProcessGroup> groups; // none unless grouping is on; those with most memory come first
    std::size_t cursor = 0;
    std::size_t unfiltered = 0; // how many rows the focus alone leaves
};

ProcessListing list_processes(const LiveData& live, const ViewState& state);

/// A title, a heading, and the part of the list around the cursor, in at most `height` lines.
ScreenFrame process_panel(const LiveData& live, const ViewState& state, const ProcessListing& list, std::size_t height,
                          const Display& display);

} // namespace gpuward::tui
