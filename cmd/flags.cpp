#include "cmd/flags.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>
#include <utility>

#include "cmd/print.hpp"
#include "cmd/values.hpp"
#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {

class Flags::Parser {
 public:
  Parser(std::string usage, std::string description, std::string footer)
      : usage_(std::move(usage)), description_(std::move(description)), footer_(std::move(footer)) {
    app_.set_help_flag();
    flag("--describe", "", wants_description_);
    section("Options");
    flag("-h,--help", "Show this help", wants_help_);
  }

  void section(std::string title) { section_ = std::move(title); }
  void suggest(std::vector<std::string> words) { suggestions_ = std::move(words); }
  void note_choices(const std::string& names, const std::vector<std::string>& choices) {
    choices_[names] = choices;
  }

  void flag(const std::string& names, const std::string& help, bool& target) {
    app_.add_flag_callback(names, [&target] { target = true; }, help)->group(section_);
  }

  void option(const std::string& names, const std::string& value_name, const std::string& help,
              Setter set, bool repeatable) {
    const auto apply = [name = std::string(split(names, ',').back()), set = std::move(set),
                        repeatable](const CLI::results_t& values) {
      if (!repeatable && values.size() > 1) throw UsageError(name + " is given more than once");
      try {
        for (const std::string& value : values) set(value.substr(value_guard.size()));
      } catch (const UsageError& error) {
        throw UsageError(formatted("{}: {}", name, std::string_view(error.what())));
      }
      return true;
    };
    app_.add_option(names, CLI::callback_t(apply), help)
        ->type_name(value_name)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->group(section_);
  }

  std::vector<std::string> parse(Arguments arguments, bool stop_at_first_word) {
    std::vector<std::string> options;
    std::vector<std::string> words;
    bool options_ended = false;
    while (!arguments.empty()) {
      const std::string& word = arguments.front();
      arguments = arguments.subspan(1);
      if (options_ended || word.size() < 2 || word[0] != '-') {
        words.push_back(word);
        options_ended = options_ended || stop_at_first_word;
      } else if (word == "--") {
        options_ended = true;
      } else {
        take_option(word == "-np" ? "-n" : word, arguments, options);
      }
    }
    std::ranges::reverse(options);
    try {
      app_.parse(options);
    } catch (const CLI::ParseError& error) {
      throw UsageError(printable(error.what()));
    }
    if (!wants_help_ && !wants_description_) return words;
    print(wants_help_ ? help() : description());
    throw HelpShown();
  }

  [[nodiscard]] const std::vector<std::vector<std::string>>& given() const { return given_; }
  [[nodiscard]] const std::string& usage() const { return usage_; }

 private:
  // Put before every value, so that CLI11 gives no meaning to "", "[a,b]", "{}" or "--".
  static constexpr std::string_view value_guard = "=";

  /// Adds the option that `word` begins, as a name and perhaps a value.
  void take_option(const std::string& word, Arguments& rest, std::vector<std::string>& options) {
    const bool is_long = word.starts_with("--");
    std::string name = word.substr(0, is_long ? word.find('=') : 2);
    // torchrun takes underscores for hyphens.
    if (is_long && app_.get_option_no_throw(name) == nullptr) std::ranges::replace(name, '_', '-');
    const CLI::Option* option = app_.get_option_no_throw(name);
    if (option == nullptr) throw_unknown(is_long ? name : word);
    options.push_back(name);
    given_.push_back({option->get_lnames().empty() ? name : "--" + option->get_lnames().back()});
    const bool attached = name.size() < word.size();
    if (option->get_expected_min() == 0) {
      if (attached && is_long) throw UsageError(name + " takes no value");
      if (attached) take_option("-" + word.substr(2), rest, options);
      return;
    }
    if (!attached && rest.empty()) {
      throw UsageError(formatted("{} needs a value: {}", name, option->get_type_name()));
    }
    const std::size_t value_at = name.size() + (attached && word[name.size()] == '=' ? 1 : 0);
    options.push_back(std::string(value_guard) + (attached ? word.substr(value_at) : rest.front()));
    given_.back().push_back(options.back().substr(value_guard.size()));
    if (!attached) rest = rest.subspan(1);
  }

  [[noreturn]] void throw_unknown(const std::string& name) const {
    std::vector<std::string> known;
    for (const CLI::Option* option : app_.get_options()) {
      for (const std::string& long_name : option->get_lnames()) known.push_back("--" + long_name);
    }
    const auto near = name.size() > 3 ? nearest(name, known) : std::nullopt;
    throw UsageError(formatted("unknown option {}; {}", quote(name),
                               near ? "did you mean " + *near + "?" : "--help lists the options"));
  }

  static std::vector<std::string> names_of(const CLI::Option& option) {
    std::vector<std::string> names;
    for (const std::string& name : option.get_snames()) names.push_back("-" + name);
    for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
    return names;
  }

  /// Fields between tabs: a line with the usage, the suggestions and the description's lines, and
  /// then a line for each option that the help shows.
  [[nodiscard]] std::string description() const {
    std::string lines = description_;
    std::ranges::replace(lines, '\n', '\t');
    std::string text = formatted("{}\t{}\t{}\n", usage_, join(suggestions_, " "), lines);
    for (const CLI::Option* option : app_.get_options()) {
      if (option->get_group().empty()) continue;
      const std::string names = join(names_of(*option), ",");
      const std::string choices = choices_.contains(names) ? join(choices_.at(names), " ") : "";
      text += formatted("{}\t{}\t{}\t{}\t{}\n", option->get_group(), names, option->get_type_name(),
                        choices, option->get_description());
    }
    return text;
  }

  [[nodiscard]] std::string help() const {
    constexpr std::size_t name_columns = 28;
    std::string text = formatted("Usage: {}\n\n{}\n", usage_, description_);
    std::string section;
    for (const CLI::Option* option : app_.get_options()) {
      if (option->get_group().empty()) continue;
      if (std::exchange(section, option->get_group()) != option->get_group()) {
        text += formatted("\n{}:\n", section);
      }
      const std::string head =
          formatted("  {} {}", join(names_of(*option), ", "), option->get_type_name());
      text += formatted("{:<{}} {}\n", head, name_columns, option->get_description());
    }
    return footer_.empty() ? text : formatted("{}\n{}\n", text, footer_);
  }

  CLI::App app_;
  std::string usage_;
  std::string description_;
  std::string footer_;
  std::string section_;
  std::vector<std::string> suggestions_;
  std::map<std::string, std::vector<std::string>> choices_;  ///< By the option's names.
  bool wants_help_ = false;
  bool wants_description_ = false;
  std::vector<std::vector<std::string>> given_;
};

Flags::Flags(const std::string& usage, const std::string& description, const std::string& footer)
    : parser_(std::make_unique<Parser>(usage, description, footer)) {}

Flags::~Flags() = default;

void Flags::section(std::string title) { parser_->section(std::move(title)); }

void Flags::option(const std::string& names, const std::string& value_name, const std::string& help,
                   Setter set) {
  parser_->option(names, value_name, help, std::move(set), false);
}

void Flags::repeatable(const std::string& names, const std::string& value_name,
                       const std::string& help, Setter add) {
  parser_->option(names, value_name, help, std::move(add), true);
}

void Flags::choice(const std::string& names, const std::string& value_name, const std::string& help,
                   const std::vector<std::string>& choices, std::function<void(std::size_t)> set) {
  parser_->note_choices(names, choices);
  option(names, value_name, help, [choices, set = std::move(set)](const std::string& value) {
    set(parse_choice(value, choices));
  });
}

void Flags::suggest(std::vector<std::string> words) { parser_->suggest(std::move(words)); }

void Flags::flag(const std::string& names, const std::string& help, bool& target) {
  parser_->flag(names, help, target);
}

const std::vector<std::vector<std::string>>& Flags::given() const { return parser_->given(); }

std::vector<std::string> Flags::parse_before_program(Arguments arguments) {
  return parser_->parse(arguments, true);
}

std::vector<std::string> Flags::parse(Arguments arguments, std::size_t words_max) {
  std::vector<std::string> words = parser_->parse(arguments, false);
  if (words.size() > words_max) {
    throw UsageError(
        formatted("unexpected argument {}\nusage: {}", quote(words[words_max]), parser_->usage()));
  }
  return words;
}

}  // namespace trun
