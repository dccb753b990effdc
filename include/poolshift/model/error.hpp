#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "poolshift/model/fields.hpp"

namespace poolshift {

/// What went wrong and what to do about it. `code` is stable across releases.
struct Problem {
    std::string code{};
    std::string message{};
    std::string remedy{};

    POOLSHIFT_FIELDS(code, message, remedy)
};

/// Whether a failed call is known to have had no effect that is still to come.
enum class Outcome { known, unknown };

class Error : public std::runtime_error {
public:
    explicit Error(Problem problem, Outcome outcome = Outcome::known)
        : std::runtime_error(problem.message), problem_(std::move(problem)), outcome_(outcome) {}
    Error(std::string code, std::string message, std::string remedy = {},
          Outcome outcome = Outcome::known)
        : Error(Problem{std::move(code), std::move(message), std::move(remedy)}, outcome) {}

    const Problem& problem() const { return problem_; }
    const std::string& code() const { return problem_.code; }
    Outcome outcome() const { return outcome_; }

private:
    Problem problem_;
    Outcome outcome_;
};

/// Nothing is known about what a foreign exception left undone.
inline Error as_error(const std::exception& exception) {
    if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
    return {"internal", exception.what(), "See the daemon's log.", Outcome::unknown};
}

/// The codes that programs act on. The others are only reported, and stand where they are raised.
namespace code {
inline constexpr auto bad_request = "bad-request";
inline constexpr auto bad_config = "bad-config";
inline constexpr auto bad_record = "bad-record";
inline constexpr auto unsupported_level = "unsupported-level";
inline constexpr auto not_found = "not-found";
inline constexpr auto conflict = "conflict";
inline constexpr auto busy = "busy";
inline constexpr auto unreachable = "unreachable";
inline constexpr auto no_coordinator = "no-coordinator";
inline constexpr auto not_leader = "not-leader";
inline constexpr auto stale_epoch = "stale-epoch";
inline constexpr auto data_mismatch = "data-mismatch";
inline constexpr auto no_space = "no-space";
inline constexpr auto no_access = "no-access";
inline constexpr auto name_taken = "name-taken";
inline constexpr auto interrupted = "interrupted";
inline constexpr auto over_budget = "over-budget";
inline constexpr auto forbidden = "forbidden";
inline constexpr auto untrusted = "untrusted";
}  // namespace code

/// Starting a daemon again cannot help with such an error.
inline bool needs_operator(const Error& error) {
    return error.code() == code::bad_config || error.code() == code::bad_record ||
           error.code() == code::unsupported_level;
}

}  // namespace poolshift
