#include "coordinator/records/move_filter.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/records/move_record.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
Time moment(const std::string& text, Time now) try {
    if (text.find('-') == std::string::npos)
        return now - std::min(parse_duration(text), now.time_since_epoch());
    // A time of day must end in Z, for UTC. The fields that it leaves out are zero.
    constexpr std::string_view zeros = "0000-00-00T00:00:00.000Z";
    const auto length = text.size() - (text.ends_with('Z') ? 1 : 0);
    const bool whole =
        length == text.size() ? length == 10 : length == 16 || length == 19 || length == 23;
    return parse_time(whole ? text.substr(0, length).append(zeros.substr(length)) : text);
} catch (const Error&) {
    throw Error(code::bad_request, fmt::format("'{:.100}' is not a time", text),
                "Give an age such as 36h or 7d, a day in UTC such as 2026-03-01, or a time such as "
                "2026-03-01T22:00Z.");
}

MoveFilter::MoveFilter(const Terms& terms, Time now) {
    for (const auto& [key, text] : terms) {
        if (text.empty()) throw Error(code::bad_request, "the filter's " + key + " is empty");
        if (key == "state") state_ = enum_named<MoveState>(text);
        if (key == "state" && !state_) {
            throw Error(code::bad_request, fmt::format("'{:.100}' is not a state", text),
                        "The states are: " + join(names<MoveState>()) + ".");
        }
        if (key == "pool") pool_ = PoolSpec::parse(text);
        if (key == "image" && text.find('/') == std::string::npos) name_ = text;
        if (key == "image" && !name_) image_ = ImageSpec::parse(text);
        if (key == "domain") domain_ = text;
        if (key == "host") host_ = text;
        if (key == "since") since_ = moment(text, now);
        if (key == "until") until_ = moment(text, now);
    }
}

bool MoveFilter::admits(const ImageSpec& image) const {
    return (!pool_ || pool_->holds(image.pool)) && image_.value_or(image) == image &&
           name_.value_or(image.name) == image.name;
}

bool MoveFilter::admits_guests(const Job& job) const {
    auto guests = job.guests.value_or(std::vector<VolumeUser>());
    guests.push_back({job.domain, job.host});
    return std::ranges::any_of(guests, [&](const VolumeUser& guest) {
        return domain_.value_or(guest.domain) == guest.domain &&
               host_.value_or(guest.host) == guest.host;
    });
}

bool MoveFilter::admits(const Job& job) const {
    const auto asked = job.orders.empty() ? Time() : job.orders.front().at;
    return state_.value_or(job.state) == job.state && asked >= since_ && asked < until_ &&
           (admits(job.source) || admits(job.destination)) && admits_guests(job);
}

bool MoveFilter::has_passed(const std::string& id) const { return id < first_id_at(since_); }

}  // namespace poolshift
