#pragma once

#include <string>
#include <string_view>

/// One logfmt line on standard error for each call. `subject` is a job's id or a part's name.
namespace poolshift::log {

enum class Level { debug, info, warning, off };

struct Entry {
    bool about_job = false;
    std::string subject{};
    std::string message{};
};

using Sink = void (*)(Level, const Entry&);

void set_level(Level level);
void set_sink(Sink chosen);
void debug(std::string_view subject, std::string_view message);
void info(std::string_view subject, std::string_view message);
void warning(std::string_view subject, std::string_view message);

}  // namespace poolshift::log
