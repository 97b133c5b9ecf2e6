// Parses a command's options and prints its help, both with CLI11.
#include "cmd/flags.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cmd/other_launchers.hpp"
#include "cmd/values.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {
namespace {

bool takes_value(const CLI::Option& option) { return option.get_expected_min() > 0; }

bool may_repeat(const CLI::Option& option) {
  return option.get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll;
}

std::vector<std::string> names_of(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

/// Shows the usage first, as the command gave it, and puts one blank line between sections.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string usage,
                        CLI::AppFormatMode mode) const override {
    return formatted("Usage: {}\n\n{}\n\n{}\nExample:\n  {}\n", usage, app->get_description(),
                     make_groups(app, mode), app->get_footer());
  }

  [[nodiscard]] std::string make_group(std::string title, bool is_positional,
                                       std::vector<const CLI::Option*> options) const override {
    std::string text = title + ":\n";
    for (const CLI::Option* option : options) text += make_option(option, is_positional);
    return text;
  }

  std::string make_option_name(const CLI::Option* option, bool /*is_positional*/) const override {
    return option->check_name("-n") ? "-n, -np" : join(names_of(*option), ", ");
  }
};

}  // namespace

/// Hands the words to CLI11 one option at a time. trun accepts a few spellings that CLI11 does not,
/// and may rewrite a word only once CLI11 has shown that it is not the value of an earlier option.
class Flags::Parser : public CLI::App {
 public:
  Parser(const std::string& usage, const std::string& summary) : App(summary, usage) {
    formatter(std::make_shared<HelpFormatter>());
    set_help_flag();
    add_flag("--describe", wants_description_)->group("");
    add_flag("-h,--help", wants_help_, "Show this help")->group("Options");
    option_defaults()->group("Options");
  }

  CLI::Option* add_value_option(const std::string& names, const std::string& value_name,
                                const std::string& text, Setter set) {
    CLI::Option* option = add_option(names, CLI::callback_t(), text)->type_name(value_name);
    setters[option] = set;
    return option->each([option, set = std::move(set)](const std::string& value) {
      const std::string name = names_of(*option).back();
      if (option->count() > 1 && !may_repeat(*option))
        throw UsageError(name + " is given more than once");
      try {
        set(value);
      } catch (const UsageError& error) {
        throw UsageError(formatted("{}: {}", name, error.message()), error.hint());
      }
    });
  }

  /// Returns the words that are neither options nor their values.
  std::vector<std::string> read(Arguments arguments) {
    std::vector<std::string> pending(arguments.rbegin(), arguments.rend());
    bool options_ended = false;
    while (!pending.empty()) {
      const std::string& word = pending.back();
      const bool is_option = !options_ended && word.size() > 1 && word[0] == '-' && word != "--";
      if (is_option && take_negation(word)) {
        pending.pop_back();
        continue;
      }
      if (is_option) respell_option(pending);
      _parse_single(pending, options_ended);
    }
    for (const CLI::Option* option : negated_) {
      const std::string name = names_of(*option).back();
      if (option->count() > 0)
        throw UsageError(
            formatted("{} and {} contradict each other; choose one", name, opposite_of(name)));
    }
    if (read_defaults && !wants_text()) {
      for (const DefaultOption& each : read_defaults()) apply(each);
    }
    _process_callbacks();
    if (wants_help_ || wants_description_) {
      print(wants_help_ ? help() : describe());
      throw HelpShown();
    }
    std::vector<std::string> words;
    for (const auto& [kind, word] : missing_) {
      if (kind != CLI::detail::Classifier::POSITIONAL_MARK) words.push_back(word);
    }
    return words;
  }

  std::vector<std::string> suggestions;
  std::map<const CLI::Option*, std::vector<std::string>> choices;
  std::map<const CLI::Option*, Setter> setters;
  std::function<std::vector<DefaultOption>()> read_defaults;

 private:
  [[nodiscard]] bool wants_text() const { return count("--help") + count("--describe") > 0; }

  [[nodiscard]] static std::string opposite_of(const std::string& name) {
    return name.starts_with("--no-") ? "--" + name.substr(5) : "--no-" + name.substr(2);
  }

  /// Returns whether the word turns off a switch that has no option for that.
  bool take_negation(const std::string& word) {
    if (!read_defaults || !word.starts_with("--") || get_option_no_throw(word) != nullptr)
      return false;
    const CLI::Option* option = get_option_no_throw(opposite_of(word));
    if (option == nullptr || takes_value(*option)) return false;
    negated_.insert(option);
    return true;
  }

  void apply(const DefaultOption& given) {
    const CLI::Option* option = get_option_no_throw(given.name);
    if (option == nullptr) return;
    if (!takes_value(*option)) {
      const CLI::Option* opposite = get_option_no_throw(opposite_of(given.name));
      if (negated_.contains(option) || option->count() > 0 ||
          (opposite != nullptr && opposite->count() > 0))
        return;
      if (given.values.front() == "true") {
        setters.at(option)("");
      } else if (opposite != nullptr && !given.name.starts_with("--no-")) {
        setters.at(opposite)("");
      }
      return;
    }
    if (option->count() > 0 && !may_repeat(*option)) return;
    try {
      for (const std::string& value : given.values) setters.at(option)(value);
    } catch (const UsageError& error) {
      throw UsageError(formatted("{}: {}", given.origin, error.message()), error.hint());
    }
  }

  /// Checks the option at the back of `pending`, and rewrites it for CLI11. `-np` becomes `-n`, as
  /// in mpirun, and underscores become hyphens, as in torchrun. `NAME=VALUE` becomes two words,
  /// because CLI11 would keep the `=` of `-n=4`, and take the next word for the value of `--name=`.
  void respell_option(std::vector<std::string>& pending) const {
    const std::string word = pending.back() == "-np" ? "-n" : pending.back();
    const bool is_long = word.starts_with("--");
    refuse_foreign_option(word);
    std::string name = word.substr(0, is_long ? word.find('=') : 2);
    const std::string rest = word.substr(name.size());
    if (is_long && get_option_no_throw(name) == nullptr) std::ranges::replace(name, '_', '-');

    const CLI::Option* option = get_option_no_throw(name);
    if (option == nullptr) throw_unknown(is_long ? name : word);
    if (takes_value(*option) && rest.empty() && pending.size() == 1) {
      throw UsageError(formatted("{} needs a value: {}", name, option->get_type_name()));
    }
    if (!rest.starts_with('=')) {
      pending.back() = name + rest;
      return;
    }
    if (!takes_value(*option)) {
      throw UsageError(formatted("{} takes no value, so leave out {}", name, quote(rest)));
    }
    pending.back() = rest.substr(1);
    pending.push_back(name);
  }

  /// It comes before the search for trun's own, which would take -hosts for -h.
  void refuse_foreign_option(const std::string& word) const {
    const std::string name = word.substr(0, word.find('='));
    const bool starts_ranks = get_option_no_throw("--placement") != nullptr;
    if (!starts_ranks || get_option_no_throw(name) != nullptr) return;
    if (const auto spelling = spelling_of_foreign_option(name)) {
      throw UsageError(formatted("unknown option {}; trun has {}", quote(name), *spelling));
    }
  }

  [[noreturn]] void throw_unknown(const std::string& name) const {
    std::vector<std::string> known;
    for (const CLI::Option* option : get_options()) {
      for (const std::string& long_name : option->get_lnames()) known.push_back("--" + long_name);
    }
    const auto near = name.size() > 3 ? nearest(name, known) : std::nullopt;
    throw UsageError(formatted("unknown option {}; {}", quote(name),
                               near ? "did you mean " + *near + "?" : "--help lists the options"));
  }

  /// Returns what packaging/manual reads, as fields between tabs. The first line has the usage, the
  /// suggestions and the lines of the description. Each later line is an option of the help.
  [[nodiscard]] std::string describe() const {
    std::string summary = get_description() + " For example:\n  " + get_footer();
    std::ranges::replace(summary, '\n', '\t');
    std::string text = formatted("{}\t{}\t{}\n", get_name(), join(suggestions, " "), summary);
    for (const CLI::Option* option : get_options()) {
      if (option->get_group().empty()) continue;
      const std::string values = choices.contains(option) ? join(choices.at(option), " ") : "";
      text += formatted("{}\t{}\t{}\t{}\t{}\n", option->get_group(), join(names_of(*option), ","),
                        option->get_type_name(), values, option->get_description());
    }
    return text;
  }

  std::set<const CLI::Option*> negated_;
  bool wants_help_ = false;
  bool wants_description_ = false;
};

Flags::Flags(const std::string& usage, const std::string& description, const std::string& example)
    : parser_(std::make_unique<Parser>(usage, description)) {
  parser_->footer(example);
}

Flags::~Flags() = default;

void Flags::section(const std::string& title) { parser_->option_defaults()->group(title); }

void Flags::option(const std::string& names, const std::string& value_name, const std::string& help,
                   Setter set) {
  parser_->add_value_option(names, value_name, help, std::move(set));
}

void Flags::repeatable(const std::string& names, const std::string& value_name,
                       const std::string& help, Setter add) {
  parser_->add_value_option(names, value_name, help, std::move(add))->take_all();
}

void Flags::choice(const std::string& names, const std::string& value_name, const std::string& help,
                   const std::vector<std::string>& choices, std::function<void(std::size_t)> set) {
  option(names, value_name, help, [choices, set = std::move(set)](const std::string& value) {
    set(parse_choice(value, choices));
  });
  parser_->choices[parser_->get_options().back()] = choices;
}

void Flags::flag(const std::string& names, const std::string& help, bool& target) {
  const CLI::Option* option = parser_->add_flag_callback(names, [&target] { target = true; }, help);
  parser_->setters[option] = [&target](const std::string& /*value*/) { target = true; };
}

void Flags::take_defaults_from(std::function<std::vector<DefaultOption>()> read) {
  parser_->read_defaults = std::move(read);
}

std::vector<ListedOption> Flags::listed() const {
  std::vector<ListedOption> options;
  for (const CLI::Option* option : parser_->get_options()) {
    if (option->get_group().empty() || !parser_->setters.contains(option)) continue;
    for (const std::string& name : names_of(*option)) {
      if (!name.starts_with("--") && !option->get_lnames().empty()) continue;
      options.push_back(
          {name, takes_value(*option) ? option->get_type_name() : "", may_repeat(*option)});
    }
  }
  return options;
}

void Flags::suggest(std::vector<std::string> words) { parser_->suggestions = std::move(words); }

std::vector<GivenOption> Flags::given() const {
  std::vector<GivenOption> given;
  std::map<const CLI::Option*, std::size_t> values_seen;
  for (const CLI::Option* option : parser_->parse_order()) {
    GivenOption& entry = given.emplace_back(GivenOption{.name = names_of(*option).back()});
    if (takes_value(*option)) entry.value = option->results().at(values_seen[option]);
    ++values_seen[option];
  }
  return given;
}

std::vector<std::string> Flags::parse_before_program(Arguments arguments) {
  parser_->prefix_command();
  return parser_->read(arguments);
}

std::vector<std::string> Flags::parse(Arguments arguments, std::size_t words_max) {
  std::vector<std::string> words = parser_->read(arguments);
  if (words.size() > words_max) {
    throw UsageError(formatted("unexpected argument {}", quote(words[words_max])),
                     "usage: " + parser_->get_name());
  }
  return words;
}

}  // namespace trun
