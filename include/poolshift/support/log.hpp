#pragma once

#include <string>
#include <string_view>

/// Each call writes one logfmt line to standard error.
namespace poolshift::log {

enum class Level { debug, info, warning, off };

/// What a line is about: a part of the program, by its name, or a job.
struct Subject {
    // NOLINTNEXTLINE(google-explicit-constructor): most callers name a part by a literal.
    Subject(const char* part) : name(part) {}
    Subject(std::string_view id, bool job) : name(id), is_job(job) {}

    std::string_view name;
    bool is_job = false;
};

inline Subject job(std::string_view id) { return {id, true}; }

struct Entry {
    bool about_job = false;
    std::string subject{};
    std::string message{};
};

using Sink = void (*)(Level, const Entry&);

void set_level(Level level);
/// Returns the previous sink.
Sink set_sink(Sink chosen);
void debug(Subject subject, std::string_view message);
void info(Subject subject, std::string_view message);
void warning(Subject subject, std::string_view message);

}  // namespace poolshift::log
