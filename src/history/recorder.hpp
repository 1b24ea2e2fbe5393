#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "history/chronicle.hpp"
#include "os/worker.hpp"
#include "sources/origin.hpp"

namespace gpuward::history {

/// Keeps the monitor's accounts, and has a worker store them. A store that fails or hangs delays nothing: what it has
/// not taken waits here, and job records go out without it.
class Recorder {
public:
    /// Forks, so make it before starting threads. Without `keeps_accounts`, it stores only what the checks find.
    Recorder(const sources::Origin& origin, bool keeps_accounts);

    void configure(const config::HistorySettings& settings, Seconds interval);
    /// The sample must have been judged.
    void add(const timeline::Sample& sample);
    void note_failed_sample() { chronicle_.note_failed_sample(); }
    void note_delivered(const Receipt& receipt);
    /// Ends every account as not finished.
    void stop();

    /// Stores what is due, waiting no longer than `deadline`, and returns the records that `sinks` should now be sent.
    /// The store keeps those for `busy_sinks` until they have caught up.
    std::vector<store::OwedRecord> exchange(const std::vector<std::string>& sinks,
                                            const std::vector<std::string>& busy_sinks, Deadline deadline);

    /// Nothing where this monitor is not the one that records.
    std::optional<bool> is_working() const;

private:
    Result<> start_worker();
    void note_closed_from(std::size_t position);
    void end_accounts();
    void make_batch(const std::vector<std::string>& sinks, const std::vector<std::string>& busy_sinks);
    void take_reply(Result<BatchReply> reply, std::vector<store::OwedRecord>& owed);
    void hand_over_directly(const std::vector<std::string>& sinks, std::vector<store::OwedRecord>& owed);
    void tell_problem(std::string problem);

    std::optional<std::string> folder_; // absent where no history is kept
    bool is_own_folder_ = false;        // a user's, beside the node's
    bool keeps_accounts_;
    std::optional<os::Worker> worker_;
    config::HistorySettings settings_;
    Seconds interval_{10};

    Chronicle chronicle_;
    Batch pending_;
    std::optional<Batch> sent_;
    std::vector<Stretch> unannounced_;      // closed, and neither stored nor handed over yet
    std::set<Receipt> handed_over_;         // until the store has noted their arrival
    std::vector<std::string> served_sinks_; // another monitor sends them the records
    Clock::time_point sent_at_{};
    bool is_urgent_ = false;
    bool has_taken_over_ = false;
    bool is_configured_ = false;
    bool is_second_ = false;      // another monitor records
    bool is_catching_up_ = false; // `unannounced_` has stretches that the store will never get
    bool is_stopped_ = false;
    std::string problem_;
};

/// Where a user's own monitor keeps its history. Nodes often share a home folder, so each has a folder of its own.
std::optional<std::string> own_state_folder();

} // namespace gpuward::history
