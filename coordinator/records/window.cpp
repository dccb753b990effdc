#include "coordinator/records/window.hpp"

#include <fmt/core.h>
#include <unicode/ucal.h>

#include <algorithm>
#include <array>

#include "poolshift/support/error.hpp"
#include "poolshift/support/handle.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

constexpr std::chrono::minutes day = std::chrono::days(1);
constexpr auto day_names = std::to_array<std::string_view>(
    {"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"});

[[noreturn]] void refuse(const std::string& why) { throw Error(code::bad_request, why); }

std::chrono::minutes time_of_day(std::string_view text) {
    const auto colon = text.find(':');
    if (colon == std::string_view::npos) refuse("write each time as HH:MM");
    const auto minutes = text.substr(colon + 1);
    return std::chrono::hours(parse_count("the hour", text.substr(0, colon), 0, 24)) +
           std::chrono::minutes(parse_count("the minute", minutes, 0, 59));
}

std::size_t weekday(std::string_view text) {
    const auto name = lower_case(std::string(trim(text)));
    for (std::size_t index = 0; index < day_names.size(); ++index) {
        if (name.size() >= 3 && day_names.at(index).starts_with(name)) return index;
    }
    refuse(fmt::format("'{:.20}' is not a day", trim(text)));
}

std::bitset<7> weekdays(std::string_view text) {
    std::bitset<7> days;
    for (const auto& range : split(text, ",")) {
        const auto ends = split(range, "-");
        if (ends.size() > 2) refuse("a range has two days");
        auto next = weekday(ends.front());
        for (days.set(next); next != weekday(ends.back()); days.set(next))
            next = (next + 1) % days.size();
    }
    return days;
}

/// Accepts only full names. ICU would take abbreviations too, and read BST as Bangladesh.
std::u16string zone_named(std::string_view text) {
    std::u16string zone(text.begin(), text.end());
    std::array<UChar, 128> canonical{};
    UBool known = 0;
    UErrorCode status = U_ZERO_ERROR;
    if (is_plain(text, "/_+-") && (text == "UTC" || text.find('/') != std::string_view::npos)) {
        ucal_getCanonicalTimeZoneID(zone.c_str(), -1, canonical.data(), canonical.size(), &known,
                                    &status);
    }
    if (known == 0) refuse(fmt::format("'{:.60}' is no time zone's full name", text));
    return zone;
}

Millis offset_in(const std::u16string& zone, Time time) {
    UErrorCode status = U_ZERO_ERROR;
    const Handle<UCalendar*, ucal_close> calendar(
        ucal_open(zone.c_str(), -1, "", UCAL_GREGORIAN, &status));
    ucal_setMillis(calendar.get(), UDate(time.time_since_epoch().count()), &status);
    const Millis offset(ucal_get(calendar.get(), UCAL_ZONE_OFFSET, &status) +
                        ucal_get(calendar.get(), UCAL_DST_OFFSET, &status));
    if (U_FAILURE(status) != 0) refuse(u_errorName(status));
    return offset;
}

std::chrono::sys_days date_in(std::string_view text) {
    const auto parts = split(text, "-");
    if (parts.size() != 3) refuse(fmt::format("'{:.30}' is not a date like 2027-03-01", text));
    const std::chrono::year_month_day date{
        std::chrono::year(int(parse_count("the year", parts[0], 2000, 2200))),
        std::chrono::month(unsigned(parse_count("the month", parts[1], 1, 12))),
        std::chrono::day(unsigned(parse_count("the day", parts[2], 1, 31)))};
    if (!date.ok()) refuse(fmt::format("there is no day {}", text));
    return date;
}

}  // namespace

void CutoverWindow::take_dates(std::string_view& text) {
    text = trim(text);
    const auto word = text.substr(0, text.find_first_of(" \t"));
    if (word.find_first_not_of("0123456789") != std::string_view("YYYY").size()) return;
    const auto dots = word.find("..");
    first_ = date_in(word.substr(0, dots));
    last_ = dots == std::string_view::npos ? first_ : date_in(word.substr(dots + 2));
    if (last_ < first_) refuse("its last date is before its first");
    text.remove_prefix(word.size());
}

CutoverWindow CutoverWindow::parse(const std::string_view text) try {
    auto rest = text;
    CutoverWindow window;
    if (rest.empty()) return window;
    window.take_dates(rest);
    const bool dated = window.last_ != std::chrono::sys_days::max();
    const auto start = std::min(rest.find_first_of("0123456789"), rest.size());
    const auto end = std::min(rest.find_first_not_of("0123456789:- \t", start), rest.size());
    const auto days = trim(rest.substr(0, start));
    const auto times = split(rest.substr(start, end - start), "-");
    const auto zone = trim(rest.substr(end));
    if (times.size() != 2) refuse("it needs a start and an end");
    if (!days.empty()) window.days_ = weekdays(days);
    if (!zone.empty()) window.zone_ = zone_named(zone);
    const auto from = time_of_day(trim(times[0]));
    const auto to = time_of_day(trim(times[1]));
    window.from_ = from % day;
    window.length_ =
        to - from == day && (dated || !days.empty()) ? day : (to + day - window.from_) % day;
    if (window.length_.count() == 0) refuse("it ends when it begins");
    return window;
} catch (const Error& error) {
    throw Error(
        code::bad_request, fmt::format("'{:.100}' is not a window: {}", text, error.what()),
        "Give two times in UTC, such as 22:00-04:00, or with dates, days and a zone, such as "
        "'2027-03-01..2027-03-14 Mon-Fri 22:00-04:00 Europe/Berlin'.");
}

bool CutoverWindow::is_open(std::string_view text, Time time) try {
    return parse(text).holds(time);
} catch (const Error&) {
    return false;
}

std::optional<Time> CutoverWindow::opens(std::string_view text, Time now) try {
    const auto window = parse(text);
    if (window.holds(now)) return now;
    // A change of the clocks can swallow a day's window, so two weeks are tried.
    constexpr int days_tried = 16;
    const auto first =
        std::max(window.first_, std::chrono::floor<std::chrono::days>(now) - std::chrono::days(1));
    for (int index = 0; index < days_tried; ++index) {
        const Time local = first + std::chrono::days(index) + window.from_;
        const auto [early, late] = std::minmax(
            {local - window.offset_at(local - day), local - window.offset_at(local + day)});
        for (const auto start : {early, late}) {
            if (start > now && window.holds(start)) return start;
        }
    }
    return std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

void CutoverWindow::check(std::string_view text, Time now) {
    parse(text);
    if (!opens(text, now)) refuse(fmt::format("the window '{:.100}' will not open again", text));
}

Millis CutoverWindow::offset_at(Time time) const {
    return zone_.empty() ? Millis(0) : offset_in(zone_, time);
}

bool CutoverWindow::holds(Time time) const {
    const auto begun = time + offset_at(time) - from_;
    const auto date = std::chrono::floor<std::chrono::days>(begun);
    return begun - date < length_ && days_.test(std::chrono::weekday(date).c_encoding()) &&
           date >= first_ && date <= last_;
}

}  // namespace poolshift
