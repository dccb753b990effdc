#include "poolshift/program/command.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "poolshift/model/levels.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

bool takes_value(const CLI::App& app, const std::string& name) {
    const auto* option = app.get_option_no_throw(name);
    return (option != nullptr && option->get_expected_min() > 0) ||
           std::ranges::any_of(app.get_subcommands({}),
                               [&](const CLI::App* next) { return takes_value(*next, name); });
}

/// CLI11 takes "[]" and "{}" for an empty list.
bool is_empty(std::string_view value) {
    return trim(value).empty() || value == "[]" || value == "{}";
}

/// An unset shell variable leaves an empty word, or none. CLI11 would then take the next option for
/// the value, or go on with a default.
std::optional<std::string> missing_value(const CLI::App& app,
                                         const std::vector<std::string>& words) {
    bool among_options = true;
    for (auto word = words.begin(); word != words.end(); ++word) {
        if (is_empty(*word)) return "An argument is empty.";
        among_options = among_options && *word != "--";
        if (!among_options || !word->starts_with("--")) continue;
        const auto name = word->substr(0, word->find('='));
        const bool joined = name != *word;
        if (!joined && (!takes_value(app, name) || word + 1 == words.end())) continue;
        const auto value = joined ? word->substr(name.size() + 1) : *++word;
        if (is_empty(value)) return name + " has an empty value.";
        if (!joined && value.starts_with('-') && value != "-") {
            return fmt::format("{0} needs a value. If {1} is meant as that, write {0}={1}.", name,
                               shell_word(value));
        }
    }
    return std::nullopt;
}

}  // namespace

Command::Command(std::shared_ptr<CLI::App> root, CLI::App* app)
    : root_(std::move(root)), app_(app) {}

Command Command::program(const std::string& name, const std::string& description,
                         const std::string& footer) {
    const auto app = std::make_shared<CLI::App>(description, name);
    app->set_version_flag("--version", name + " " + std::string(version()));
    app->footer(footer);
    return {app, app.get()};
}

Command Command::add(const std::string& name, const std::string& help,
                     const std::function<void()>& chosen) {
    auto* child = app_->require_subcommand(1)->add_subcommand(name, help);
    child->footer("");
    if (chosen) child->callback(chosen);
    return {root_, child};
}

Command& Command::flag(const std::string& name, const std::string& help, bool& value) {
    last_ = app_->add_flag(name, value, help);
    return *this;
}

Command& Command::text(const std::string& name, const std::string& kind, const std::string& help,
                       std::string& value) {
    return one(name, kind, help, [&value](const std::string& given) { value = given; });
}

Command& Command::one(const std::string& name, const std::string& kind, const std::string& help,
                      const Take& take) {
    last_ = app_->add_option_function<std::string>(name, take, help)->type_name(kind);
    return *this;
}

Command& Command::many(const std::string& name, const std::string& kind, const std::string& help,
                       const Take& take) {
    const auto take_all = [take](const std::vector<std::string>& texts) {
        for (const auto& given : texts) take(given);
    };
    last_ = app_->add_option_function<std::vector<std::string>>(name, take_all, help)
                ->type_name(kind)
                ->allow_extra_args(!name.starts_with("-"));
    return *this;
}

Command& Command::required() {
    last_->required();
    return *this;
}

Command& Command::among(const std::vector<std::string>& choices) {
    last_->check(CLI::IsMember(choices));
    return *this;
}

std::optional<int> Command::parse(int argc, char** argv, const Take& misused) {
    std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    if (const auto why = missing_value(*app_, words)) {
        std::cerr << printable(*why) << " Nothing was done.\n";
        if (misused) misused(*why);
        return 2;
    }
    if (!words.empty() && words.front() == "help") {
        words.erase(words.begin());
        words.emplace_back("--help");
    }
    try {
        // CLI11 takes the words from the back.
        app_->parse(std::vector(words.rbegin(), words.rend()));
        return std::nullopt;
    } catch (const CLI::ParseError& error) {
        if (app_->exit(error) == 0) return 0;
        if (misused) misused(error.what());
        const auto* reached = app_;
        while (!reached->get_subcommands().empty()) reached = reached->get_subcommands().front();
        std::vector<std::string> choices;
        for (const auto* next : reached->get_subcommands({})) choices.push_back(next->get_name());
        if (!choices.empty())
            std::cerr << "After `" << reached->get_name() << "` comes one of: " << join(choices)
                      << ".\n";
        return 2;
    }
}

}  // namespace poolshift
