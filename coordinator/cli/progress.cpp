#include "coordinator/cli/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "poolshift/model/text.hpp"

namespace poolshift::cli {
namespace {

constexpr auto clear_line = "\r\x1b[K";
constexpr Millis rate_window = std::chrono::seconds(5);

std::size_t terminal_width() {
    winsize size{};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress() : terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
    if (terminal_) static_cast<void>(std::fputs(clear_line, stderr));
}

std::string Progress::line(const Job& job, std::size_t width) const {
    if (job.waiting)
        return fmt::format("{}: waiting: {}", name_of(job.state), printable(job.waiting->message));
    // The plan's figure is an upper bound, to which a writing guest adds.
    const auto total = std::max({job.bytes_to_copy, job.bytes_copied, std::uint64_t{1}});
    const auto elapsed = samples_.back().first - samples_.front().first;
    const auto rate = (job.bytes_copied - std::min(job.bytes_copied, samples_.front().second)) *
                      1000 / std::uint64_t(std::max(elapsed, Millis(1)).count());
    const auto eta =
        rate == 0 ? "-"
                  : format_duration(std::chrono::seconds((total - job.bytes_copied) / rate + 1));
    const auto figures = fmt::format("{} of {}  {}/s  ETA {}", format_size(job.bytes_copied),
                                     format_size(total), format_size(rate), eta);
    constexpr std::size_t bar_width = 20;
    constexpr std::size_t width_with_bar = 80;
    if (width < width_with_bar) return fmt::format("{}  {}", name_of(job.state), figures);
    const auto filled =
        job.state > MoveState::cutting_over ? bar_width : job.bytes_copied * bar_width / total;
    return fmt::format("{:<12} [{:<{}}] {}", name_of(job.state), std::string(filled, '#'),
                       bar_width, figures);
}

void Progress::show(const Job& job, Time now) {
    if (is_at_rest(job.state)) return;
    if (terminal_) {
        samples_.emplace_back(now, job.bytes_copied);
        while (now - samples_.front().first > rate_window) samples_.pop_front();
        const auto width = terminal_width();
        fmt::print(stderr, "{}{:.{}}", clear_line, line(job, width), width - 1);
        return;
    }
    const auto state = job.waiting ? line(job, 0) : std::string(name_of(job.state));
    if (state != last_) fmt::print(stderr, "{} {}\n", job.id, state);
    last_ = state;
}

}  // namespace poolshift::cli
