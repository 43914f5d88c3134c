// Runs lld in this process, which is many times quicker than starting it.

#include <lld/Common/Driver.h>

LLD_HAS_DRIVER(elf)

// Tells whether the link succeeded. Leaves lld's messages in `log`, cut to fit and ended by a zero.
extern "C" bool kernweld_link(const char *object, const char *linked, char *log, size_t capacity) {
  const char *arguments[] = {"ld.lld", "-shared", "--no-undefined", "--threads=1",
                             object,   "-o",      linked};
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  lld::Result result = lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
  log[messages.copy(log, capacity - 1)] = '\0';
  return result.retCode == 0;
}
