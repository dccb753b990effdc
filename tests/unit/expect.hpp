#pragma once

#include <gtest/gtest.h>

#include "poolshift/model/levels.hpp"
#include "poolshift/support/error.hpp"

namespace poolshift::testing {

/// The problem that the call throws. The test fails if it throws none.
template <class Call>
Problem problem_of(const Call& call) {
    try {
        call();
    } catch (const Error& error) {
        return error.problem();
    }
    ADD_FAILURE() << "nothing was thrown";
    return {};
}

/// The level that is written is one for the whole process.
inline void write_at(int level) {
    adopt_level({level, level, level, fleet_level().generation + 1});
}

inline ::testing::AssertionResult mentions(const std::string& text, std::string_view part) {
    if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "'" << text << "' lacks '" << part << "'";
}

}  // namespace poolshift::testing
