#include "poolshift/program/command.hpp"

#include <CLI/CLI.hpp>
#include <iostream>

#include "poolshift/model/levels.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {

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

std::optional<int> Command::parse(int argc, char** argv) {
    try {
        app_->parse(argc, argv);
        return std::nullopt;
    } catch (const CLI::ParseError& error) {
        if (app_->exit(error) == 0) return 0;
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
