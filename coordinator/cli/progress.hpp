#pragma once

#include <deque>
#include <string>

#include "coordinator/job.hpp"

namespace poolshift::cli {

/// Shows a move's progress on standard error: one line that is redrawn on a terminal, and a line
/// for each new state elsewhere.
class Progress {
public:
    Progress();
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    void show(const Job& job, Time now);

private:
    std::string line(const Job& job, std::size_t width) const;

    bool terminal_;
    std::string last_;
    std::deque<std::pair<Time, std::uint64_t>> samples_;
};

}  // namespace poolshift::cli
