#pragma once

// A filter selects moves from the history.

#include <map>

#include "coordinator/records/job.hpp"

namespace poolshift {

/// Reads a date, a time, or a duration before `now`.
Time moment(const std::string& text, Time now);

class MoveFilter {
public:
    /// These are both the options of `list` and the parameters of its route.
    static constexpr auto keys =
        std::to_array<const char*>({"state", "pool", "image", "domain", "host", "since", "until"});
    using Terms = std::map<std::string, std::string>;

    /// Throws if a term makes no sense.
    MoveFilter(const Terms& terms, Time now);

    bool admits(const Job& job) const;
    /// Returns whether the move `id`, and so each older move, was asked for before `since`.
    bool has_passed(const std::string& id) const;

private:
    bool admits(const ImageSpec& image) const;
    bool admits_guests(const Job& job) const;

    std::optional<MoveState> state_;
    std::optional<PoolSpec> pool_;
    std::optional<ImageSpec> image_;
    std::optional<std::string> name_;
    std::optional<std::string> domain_;
    std::optional<std::string> host_;
    Time since_{};
    Time until_ = Time::max();
};

}  // namespace poolshift
