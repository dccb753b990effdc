#include "coordinator/cli/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "coordinator/cli/describe.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::cli {
namespace {

constexpr Millis rate_window = std::chrono::seconds(10);
constexpr std::size_t wide = 80;

struct Screen {
    std::size_t columns = wide;
    std::size_t rows = 24;
};

Screen screen_of(std::FILE* stream) {
    winsize size{};
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
        return {};
    return {size.ws_col, size.ws_row};
}

bool can_redraw(std::FILE* stream) {
    const char* kind = secure_getenv("TERM");
    return isatty(fileno(stream)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::string bar(std::uint64_t behind, std::uint64_t total, std::size_t width) {
    const auto filled = total == 0 ? 0 : std::min(behind, total) * width / total;
    return fmt::format("[{:<{}}]", std::string(filled, '#'), width);
}

/// The plan's figure is an upper bound, to which a writing guest adds.
std::uint64_t total_of(const Job& job) { return std::max(job.bytes_to_copy, job.bytes_copied); }

std::string bar(const Job& job, std::size_t width) {
    const bool copied = job.state == MoveState::verifying || job.state == MoveState::retiring;
    return copied ? bar(1, 1, width) : bar(job.bytes_copied, total_of(job), width);
}

std::string state_of(const Job& job) {
    return std::string(name_of(job.state)) +
           (job.waiting ? ": waiting: " + printable(job.waiting->message) : "");
}

std::string row(const Job& job, std::size_t columns) {
    if (columns < wide)
        return fmt::format("{} {:<12} {}", bar(job, 8), name_of(job.state),
                           printable(job.source.name));
    return fmt::format("{} {:<12} {:>10}  {}", bar(job, 20), name_of(job.state),
                       format_size(job.bytes_copied), printable(to_string(job.source)));
}

/// Breaks the text into lines that `draw` will not cut.
void add_whole(std::vector<std::string>& lines, const std::string& text, std::size_t columns) {
    for (std::string_view rest = text; !rest.empty();) {
        auto line = fmt::format("{:.{}}", rest, std::max<std::size_t>(columns, 3) - 1);
        if (const auto space = line.rfind(' ');
            line.size() < rest.size() && space != std::string::npos && space > 0)
            line.resize(space + 1);
        rest.remove_prefix(line.size());
        lines.push_back(std::move(line));
    }
}

}  // namespace

Progress::Progress(std::FILE* stream) : stream_(stream), terminal_(can_redraw(stream)) {}

Progress::~Progress() {
    if (drawn_ > 0) static_cast<void>(std::fprintf(stream_, "\x1b[%zuA\r\x1b[J", drawn_));
}

std::string Progress::figures(std::uint64_t copied, std::uint64_t behind, std::uint64_t total,
                              Millis least) {
    const auto now = real_clock().now();
    samples_.emplace_back(now, copied);
    while (now - samples_.front().first > rate_window) samples_.pop_front();
    const auto [since, before] = samples_.front();
    const auto rate = (copied - std::min(copied, before)) * 1000 /
                      std::uint64_t(std::max(now - since, Millis(1)).count());
    const auto left = total - std::min(total, behind);
    return fmt::format("{} copied, {}%  {}/s  ETA {}", format_size(copied),
                       total == 0 ? 0 : std::min(behind, total) * 100 / total, format_size(rate),
                       rate == 0 && least == Millis()
                           ? "-"
                           : format_duration(std::max<Millis>(
                                 least, std::chrono::seconds(rate == 0 ? 0 : left / rate + 1))));
}

/// With wrapping off, a line is one row however wide its letters are.
void Progress::draw(const std::vector<std::string>& lines) {
    std::string text = drawn_ > 0 ? fmt::format("\x1b[{}A", drawn_) : "";
    text += "\x1b[?7l";
    const auto columns = screen_of(stream_).columns;
    for (const auto& line : lines) text += fmt::format("\r{:.{}}\x1b[K\n", line, columns - 1);
    fmt::print(stream_, "{}\x1b[J\x1b[?7h", text);
    static_cast<void>(std::fflush(stream_));
    drawn_ = lines.size();
}

void Progress::note(const std::string& id, const std::string& text) {
    if (std::exchange(noted_[id], text) == text) return;
    fmt::print(stream_, "{} {}\n", id, text);
    static_cast<void>(std::fflush(stream_));
}

void Progress::show(const Job& job) {
    if (!terminal_) return note(job.id, state_of(job));
    const auto text = figures(job.bytes_copied, job.bytes_copied, total_of(job));
    if (job.waiting) {
        std::vector<std::string> lines;
        add_whole(lines, state_of(job), screen_of(stream_).columns);
        return draw(lines);
    }
    if (screen_of(stream_).columns < wide)
        return draw({fmt::format("{} {}", bar(job, 8), name_of(job.state)), text});
    draw({fmt::format("{:<12} {} {}", name_of(job.state), bar(job, 20), text)});
}

void Progress::show(const Batch& batch) {
    const auto name = batch.id.empty() ? "all" : batch.id;
    const auto waits = waits_of(batch);
    if (!terminal_) {
        for (const auto& job : batch.active)
            note(job.id, state_of(job) + " " + printable(to_string(job.source)));
        return note(name, tally(batch) + (batch.active.empty() && !waits.empty()
                                              ? "; waiting: " + printable(join(waits, "; "))
                                              : ""));
    }
    const auto screen = screen_of(stream_);
    const auto text = figures(batch.bytes_copied, batch.bytes_done, batch.bytes_to_copy,
                              batch.window_opens ? batch.left_ms.value_or(Millis()) : Millis());
    const bool narrow = screen.columns < wide;
    std::vector lines{narrow ? tally(batch) : name + "  " + tally(batch),
                      narrow ? text : bar(batch.bytes_done, batch.bytes_to_copy, 20) + " " + text};
    // The reasons come before the moves, since a short screen loses the last lines.
    for (const auto& reason : waits)
        add_whole(lines, "waiting: " + printable(reason), screen.columns);
    for (const auto& job : batch.active) {
        lines.push_back(row(job, screen.columns));
        if (job.waiting)
            add_whole(lines, "  waiting: " + printable(job.waiting->message), screen.columns);
    }
    if (const auto room = std::max<std::size_t>(screen.rows, 4) - 1; lines.size() > room) {
        lines.resize(room);
        lines.back() = "...";
    }
    draw(lines);
}

}  // namespace poolshift::cli
