#include <algorithm>
#include <cctype>
#include <map>

#include "base/safe_text.hpp"
#include "base/times.hpp"
#include "render/history_views.hpp"

namespace gpuward::render {
namespace {

constexpr std::string_view spare_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
constexpr char many_users = '#';

/// What one column of one GPU's row stands for, in seconds.
struct TimelineCell {
    std::map<char, double> used;
    double allocated = 0, unrecorded = 0;
    Verdict fault = Verdict::skip;
};

/// Pods run as root, so they go by their namespace.
std::string legend_name(const Tenancy& one) {
    const Holder holder = one.holder();
    if (holder.kind == WorkloadKind::pod)
        return holder.pod_namespace.empty() ? "pods" : "pods of " + holder.pod_namespace;
    return holder.user.empty() ? "unknown user" : holder.user;
}

class Timeline {
public:
    Timeline(const HistoryReport& report, const Display& display) : report_(report), display_(display) {
        for (const NamedGpu& gpu : report.gpus) label_width_ = std::max(label_width_, gpu.label().size() + 1);
        columns_ = std::clamp<std::size_t>(display.width - std::min(display.width, label_width_ + 1), 12, 168);
        for (const NamedGpu& gpu : report.gpus) rows_[gpu.id].resize(columns_);
        for (const Tenancy& one : report.holders) add(one, one.is_allocation);
        for (const Tenancy& one : report.used_allocations) add(one, false);
        for (const Gap& gap : report.gaps)
            spread(gap.ids, gap.start, gap.end, [](TimelineCell& cell, double seconds) { cell.unrecorded += seconds; });
        for (const PastEvent& event : report.events) {
            if (event.kind == EventKind::reboot) reboots_.push_back(column_of(event.time));
            if (event.verdict < Verdict::warn) continue;
            spread(event.ids, event.time, event.time,
                   [&](TimelineCell& cell, double) { cell.fault = std::max(cell.fault, event.verdict); });
        }
    }

    std::vector<Line> lines() {
        std::vector<Line> lines{scale()};
        for (const NamedGpu& gpu : report_.gpus) {
            Line& line = lines.emplace_back(gpu.label()).pad_to(label_width_);
            for (std::size_t column = 0; column < columns_; ++column) {
                const Span mark = mark_of(rows_[gpu.id][column], column);
                line.add(mark.text, mark.tone);
            }
        }
        std::ranges::move(legend(), std::back_inserter(lines));
        return lines;
    }

private:
    Seconds step() const { return (report_.until - report_.since) / static_cast<double>(columns_); }

    std::size_t column_of(WallTime time) const {
        return static_cast<std::size_t>(
            std::clamp((time - report_.since) / step(), 0.0, static_cast<double>(columns_ - 1)));
    }

    template <class Add>
    void spread(const std::vector<std::string>& ids, WallTime start, WallTime end, Add add_to) {
        const double from = Seconds(start - report_.since).count(), to = Seconds(end - report_.since).count();
        for (const std::string& id : ids) {
            const auto row = rows_.find(id);
            for (std::size_t column = column_of(start); row != rows_.end() && column <= column_of(end); ++column) {
                const double left = static_cast<double>(column) * step().count();
                add_to(row->second[column], std::max(0.0, std::min(to, left + step().count()) - std::max(from, left)));
            }
        }
    }

    /// Its own first letter where that is free.
    char letter_of(const std::string& name) {
        const auto known = std::ranges::find(letters_, name, &std::pair<const char, std::string>::second);
        if (known != letters_.end()) return known->first;
        const std::string choices =
            std::string{name.front(), static_cast<char>(std::toupper(static_cast<unsigned char>(name.front())))} +
            std::string(spare_letters);
        for (const char letter : choices) {
            if (spare_letters.find(letter) != std::string_view::npos && letters_.emplace(letter, name).second)
                return letter;
        }
        return letters_.emplace(many_users, "other users").first->first;
    }

    void add(const Tenancy& one, bool as_allocation) {
        const char letter = as_allocation ? ' ' : letter_of(legend_name(one));
        spread(one.ids, one.start, one.end, [&](TimelineCell& cell, double seconds) {
            (as_allocation ? cell.allocated : cell.used[letter]) += seconds;
        });
    }

    Span note(std::string text, std::string meaning, Tone tone) {
        if (std::ranges::count(marks_, text, [](const auto& mark) { return mark.first.text; }) == 0)
            marks_.emplace_back(Span{text, tone}, std::move(meaning));
        return {std::move(text), tone};
    }

    /// A column is idle only if all of it was recorded and nobody was there.
    Span mark_of(const TimelineCell& cell, std::size_t column) {
        if (cell.fault == Verdict::fail) return note("!", "failure", Tone::bad);
        if (std::ranges::count(reboots_, column) > 0) return note("|", "reboot", Tone::accent);
        if (cell.fault == Verdict::warn) return note("*", "warning", Tone::caution);
        const auto most = std::ranges::max_element(cell.used, {}, &std::pair<const char, double>::second);
        const double used = most == cell.used.end() ? 0 : most->second;
        if (most != cell.used.end() && used >= cell.unrecorded && 2 * used >= cell.allocated)
            return {std::string(1, most->first)};
        if (cell.allocated > 0 && cell.unrecorded < cell.allocated)
            return note("_", "allocated, unused", Tone::caution);
        if (cell.allocated > 0) return note("=", "allocated, use not recorded", Tone::dim);
        if (cell.unrecorded > 0) return note(display_.glyph("░", "?"), "not recorded", Tone::dim);
        return note(display_.glyph("·", "."), report_.is_of_one_holder ? "not there" : "idle", Tone::dim);
    }

    Line scale() const {
        const Seconds span = report_.until - report_.since;
        const char* pattern = span > std::chrono::days(3)       ? "%a %d"
                              : span > std::chrono::minutes(20) ? "%H:%M"
                                                                : "%H:%M:%S";
        if (span > std::chrono::days(28)) pattern = "%d %b";
        const bool by_days = span > std::chrono::days(3);
        const auto text_at = [&](std::size_t column) {
            return format_local_time(shifted(report_.since, static_cast<double>(column + (by_days ? 1 : 0)) * step()),
                                     pattern);
        };
        Line line;
        for (std::size_t column = by_days ? 1 : 0; column < columns_; ++column) {
            const std::string text = text_at(column);
            const bool is_tick = by_days ? text != text_at(column - 1) : column % 12 == 0;
            const bool has_room = line.width() == 0 || line.width() < label_width_ + column;
            if (is_tick && has_room && column + text.size() <= columns_)
                line.pad_to(label_width_ + column).add(text, Tone::dim);
        }
        return line;
    }

    std::vector<Line> legend() const {
        std::vector<Line> lines{Line().pad_to(label_width_)};
        const auto add_entry = [&](const Span& mark, const std::string& meaning) {
            const Line entry = Line(mark.text, mark.tone).add(" " + meaning, Tone::dim);
            if (lines.back().width() > label_width_ && lines.back().width() + entry.width() > display_.width)
                lines.push_back(Line().pad_to(label_width_));
            lines.back().add(entry).add("  ");
        };
        for (const auto& [letter, name] : letters_) add_entry({std::string(1, letter)}, name);
        for (const auto& [mark, meaning] : marks_) add_entry(mark, meaning);
        return lines;
    }

    const HistoryReport& report_;
    const Display& display_;
    std::size_t label_width_ = 7, columns_ = 0;
    std::map<std::string, std::vector<TimelineCell>> rows_; // by id
    std::map<char, std::string> letters_;
    std::vector<std::pair<Span, std::string>> marks_;
    std::vector<std::size_t> reboots_;
};

} // namespace

std::vector<Line> timeline_lines(const HistoryReport& report, const Display& display) {
    return Timeline(report, display).lines();
}

} // namespace gpuward::render
