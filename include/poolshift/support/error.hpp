#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "poolshift/support/codes.hpp"
#include "poolshift/support/fields.hpp"

namespace poolshift {

/// What went wrong and what to do about it.
struct Problem {
    Problem() = default;
    Problem(Code kind, std::string what, std::string way_out = {})
        : code(kind.name),
          message(std::move(what)),
          remedy(way_out.empty() ? std::string(kind.remedy) : std::move(way_out)) {}

    std::string code{};
    std::string message{};
    std::string remedy{};
};
POOLSHIFT_FIELDS(Problem, code, message, remedy)

/// Says whether a failed call is known to have no effect that is still to come.
enum class Outcome { known, unknown };

class Error : public std::runtime_error {
public:
    explicit Error(Problem problem, Outcome outcome = Outcome::known)
        : std::runtime_error(problem.message), problem_(std::move(problem)), outcome_(outcome) {}
    Error(Code code, std::string message, std::string remedy = {}, Outcome outcome = Outcome::known)
        : Error(Problem{code, std::move(message), std::move(remedy)}, outcome) {}

    const Problem& problem() const { return problem_; }
    const std::string& code() const { return problem_.code; }
    Outcome outcome() const { return outcome_; }

private:
    Problem problem_;
    Outcome outcome_;
};

/// Gives any exception that is not an Error an unknown outcome: it may have left anything undone.
inline Error as_error(const std::exception& exception) {
    if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
    return {code::internal, exception.what(), {}, Outcome::unknown};
}

/// Returns whether the error is one that restarting the daemon cannot cure.
inline bool needs_operator(const Error& error) {
    return error.code() == code::bad_config || error.code() == code::bad_record ||
           error.code() == code::unsupported_level;
}

}  // namespace poolshift
