#include "cmd/flags.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <utility>

#include "cmd/print.hpp"
#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {

class Flags::Parser {
 public:
  Parser(std::string usage, std::string description, std::string footer)
      : usage_(std::move(usage)), description_(std::move(description)), footer_(std::move(footer)) {
    app_.set_help_flag();
    flag("-h,--help", "Show this help", wants_help_);
  }

  void section(std::string title) { section_ = std::move(title); }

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
    if (!wants_help_) return words;
    print(help());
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

  [[nodiscard]] std::string help() const {
    constexpr std::size_t name_columns = 28;
    std::string text = formatted("Usage: {}\n\n{}\n", usage_, description_);
    std::string section;
    for (const CLI::Option* option : app_.get_options()) {
      if (option->get_group().empty()) continue;
      if (std::exchange(section, option->get_group()) != option->get_group()) {
        text += formatted("\n{}:\n", section);
      }
      std::vector<std::string> names;
      for (const std::string& name : option->get_snames()) names.push_back("-" + name);
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
      const std::string head = formatted("  {} {}", join(names, ", "), option->get_type_name());
      text += formatted("{:<{}} {}\n", head, name_columns, option->get_description());
    }
    return footer_.empty() ? text : formatted("{}\n{}\n", text, footer_);
  }

  CLI::App app_;
  std::string usage_;
  std::string description_;
  std::string footer_;
  std::string section_ = "Options";
  bool wants_help_ = false;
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
