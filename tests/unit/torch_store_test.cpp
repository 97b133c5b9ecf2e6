// PyTorch's store, byte by byte. tests/python compares it with PyTorch's own server.
#include "orchestrator/rendezvous/torch_store.hpp"

#include <utility>

#include "tests/unit/support.hpp"

namespace trun {
namespace {

std::string wire_number(std::uint64_t number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}
std::string wire_text(const std::string& text) { return wire_number(text.size()) + text; }
std::string query(StoreQuery kind) { return {static_cast<char>(kind)}; }

struct StoreWithClients {
  StoreWithClients() {
    for (const TorchStore::ClientId id : {1U, 2U, 3U}) {
      store.receive(id, query(StoreQuery::validate) + "\xce\xf7\x85\x3c");
    }
  }
  std::string answer_to(TorchStore::ClientId id) { return std::exchange(answers[id], ""); }

  const std::string go_on{'\0'};
  std::map<TorchStore::ClientId, std::string> answers;
  TorchStore store{
      [this](TorchStore::ClientId id, std::string_view bytes) { answers[id] += bytes; }};
};

TEST_CASE_FIXTURE(StoreWithClients, "requests to the store may come in pieces of any size") {
  const std::string requests =
      query(StoreQuery::multi_set) + wire_number(2) + wire_text("a") + wire_text("1") +
      wire_text("") + wire_text("") + query(StoreQuery::append) + wire_text("a") + wire_text("0") +
      query(StoreQuery::add) + wire_text("a") + wire_number(5) + query(StoreQuery::multi_get) +
      wire_number(0) + query(StoreQuery::get) + wire_text("a") + query(StoreQuery::count_keys);
  for (std::size_t size = 1; size <= requests.size(); ++size) {
    for (std::size_t at = 0; at < requests.size(); at += size)
      store.receive(1, requests.substr(at, size));
    CHECK(answer_to(1) == wire_number(15) + wire_text("15") + wire_number(2));
  }
}

TEST_CASE_FIXTURE(StoreWithClients,
                  "PyTorch 2.1 does not validate, and numbers its queries from set") {
  store.receive(9,
                std::string(1, '\0') + wire_text("a") + wire_text("old") + '\2' + wire_text("a"));
  CHECK(answer_to(9) == wire_text("old"));
  store.receive(8, '\2' + wire_text("a"));
  CHECK(answer_to(8) == wire_text("old"));
}

TEST_CASE_FIXTURE(StoreWithClients, "a wait ends when all its keys are there") {
  store.receive(1, query(StoreQuery::wait) + wire_number(2) + wire_text("a") + wire_text("b"));
  store.receive(2, query(StoreQuery::set) + wire_text("a") + wire_text(""));
  CHECK(answer_to(1).empty());
  store.receive(2, query(StoreQuery::set) + wire_text("b") + wire_text(""));
  CHECK(answer_to(1) == go_on);
}

TEST_CASE_FIXTURE(StoreWithClients, "a barrier lets out only the clients that are still in it") {
  const std::string barrier = query(StoreQuery::barrier) + wire_text("b") + wire_number(3);
  store.receive(1, barrier);
  store.receive(2, barrier);
  store.forget(2);
  CHECK(answer_to(1).empty());
  store.receive(3, barrier);
  CHECK(answer_to(1) == go_on);
  CHECK(answer_to(2).empty());
  CHECK(answer_to(3) == go_on);
}

TEST_CASE_FIXTURE(StoreWithClients, "waits and unfinished requests count as the store's memory") {
  store.receive(1, query(StoreQuery::wait) + wire_number(1) + wire_text(std::string(1000, 'k')));
  store.receive(
      2, query(StoreQuery::set) + wire_text("a") + wire_number(9000) + std::string(5000, 'v'));
  CHECK(store.bytes_held() > 6000);
  store.forget(1);
  store.forget(2);
  CHECK(store.bytes_held() == 0);
}

TEST_CASE_FIXTURE(StoreWithClients, "the store refuses a size before it has the bytes") {
  const std::string set = query(StoreQuery::set);
  check_mentions(error_of([&] { store.receive(1, set + wire_number(8193)); }),
                 "a key of 8193 bytes");
  check_mentions(
      error_of([&] { store.receive(2, set + wire_text("a") + wire_number(UINT64_MAX)); }),
      "over the limit of 8 MiB");
  check_mentions(error_of([&] { store.receive(3, query(StoreQuery::wait) + wire_number(131073)); }),
                 "131073 keys");
}

}  // namespace
}  // namespace trun
