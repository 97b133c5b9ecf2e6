#include "orchestrator/output/line_assembler.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

struct TwoRanks {
  void use(LineStyle style) {
    style.prefixes = {"0|", "1|"};
    lines.set_style(std::move(style));
  }
  void add(Rank rank, const char* bytes) { lines.add({rank, Stream::out, bytes}, Instant()); }
  std::string shown_after(Duration wait) {
    lines.show_due(Instant() + wait);
    return lines.shown();
  }

  LineAssembler lines;
};

TEST_CASE_FIXTURE(TwoRanks, "off a terminal, a line waits for its end") {
  use({});
  add(Rank{0}, "a");
  add(Rank{1}, "x\ny");
  CHECK(shown_after(3600s) == "1|x\n");
  add(Rank{0}, "b\n\nc\r");
  add(Rank{1}, "");
  lines.finish();
  CHECK(lines.shown() == "1|x\n0|ab\n0|\n1|y\n0|c\r\n");
}

TEST_CASE_FIXTURE(TwoRanks, "a prompt shows early, and still shares its line with no other rank") {
  use({.prompting_rank = Rank{1}, .prompt_delay = 50ms});
  add(Rank{0}, "held");
  add(Rank{1}, "name? ");
  CHECK(shown_after(49ms).empty());
  CHECK(shown_after(50ms) == "1|name? ");
  add(Rank{0}, "\n");
  add(Rank{1}, "\nhello\n");
  CHECK(lines.shown() == "1|name? \n0|held\n1|hello\n");
}

TEST_CASE_FIXTURE(TwoRanks, "on a terminal, a progress bar keeps its prefix") {
  use({.terminal = true});
  add(Rank{0}, "1%\r2%");
  CHECK(shown_after(1s) == "0|1%\r0|2%");
  lines.say("trun: note\n");
  add(Rank{0}, "\r3%\r\n");
  CHECK(lines.shown() == "0|1%\r0|2%\ntrun: note\n0|\r0|3%\r\n");
}

}  // namespace
}  // namespace trun
