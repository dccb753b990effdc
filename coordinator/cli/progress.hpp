#pragma once

#include <cstdio>
#include <deque>
#include <map>
#include <string>

#include "coordinator/records/batch.hpp"

namespace poolshift::cli {

/// Shows progress: a view that is redrawn on a terminal, and a line for each change elsewhere.
class Progress {
public:
    explicit Progress(std::FILE* stream = stderr);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    void show(const Job& job);
    void show(const Batch& batch);

private:
    /// Returns text such as "1.2 GiB copied, 30%  80 MiB/s  ETA 36s". The time is at least `least`.
    std::string figures(std::uint64_t copied, std::uint64_t behind, std::uint64_t total,
                        Millis least = {});
    void draw(const std::vector<std::string>& lines);
    void note(const std::string& id, const std::string& text);

    std::FILE* stream_;
    bool terminal_;
    std::size_t drawn_ = 0;
    std::map<std::string, std::string> noted_;
    std::deque<std::pair<Time, std::uint64_t>> samples_;
};

}  // namespace poolshift::cli
