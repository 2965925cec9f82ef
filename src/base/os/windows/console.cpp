#include <fcntl.h>
#include <io.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/os/windows/win32.h"

namespace ptec::os {
namespace {

void (*fatal_handler)(Fatal) = nullptr;
UINT shell_code_page = 0;

HANDLE handle_of(Stream stream) {
  constexpr DWORD names[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
  return GetStdHandle(names[static_cast<int>(stream)]);
}

// The console outlives us.
void restore_console() {
  if (shell_code_page != 0) SetConsoleOutputCP(shell_code_page);
}

BOOL WINAPI on_console_event(DWORD) {
  fatal_handler(Fatal::signal);
  restore_console();
  return FALSE;
}

Fatal kind_of(DWORD exception) {
  if (exception == EXCEPTION_IN_PAGE_ERROR) return Fatal::unreadable_page;
  return exception == EXCEPTION_ACCESS_VIOLATION ? Fatal::bad_address : Fatal::crash;
}

LPTOP_LEVEL_EXCEPTION_FILTER earlier_filter = nullptr;

LONG WINAPI on_exception(EXCEPTION_POINTERS* about) {
  const DWORD exception = about->ExceptionRecord->ExceptionCode;
  // The C++ runtime's own filter takes a throw that nothing catches to std::terminate.
  if (exception < STATUS_ACCESS_VIOLATION) return earlier_filter ? earlier_filter(about) : EXCEPTION_CONTINUE_SEARCH;
  fatal_handler(kind_of(exception));
  exit_now(static_cast<int>(exception));
}

// A console gives letters outside its code page only to the wide call.
std::string console_line() {
  std::wstring line;
  wchar_t part[256];
  DWORD count = 0;
  while (!line.ends_with(L'\n') && ReadConsoleW(handle_of(Stream::input), part, std::size(part), &count, nullptr) &&
         count > 0)
    line.append(part, count);
  constexpr wchar_t control_z = 0x1a;
  return line.starts_with(control_z) ? "" : narrowed(line);
}

std::string piped_line() {
  std::string line;
  for (int letter = 0; letter != '\n' && (letter = std::getchar()) != EOF;) line += static_cast<char>(letter);
  return line;
}

}  // namespace

void prepare_process() {
  // What is piped has the same bytes as on other systems.
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  for (const Stream stream : {Stream::output, Stream::errors})
    if (DWORD mode = 0; GetConsoleMode(handle_of(stream), &mode)) {
      SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
      if (shell_code_page == 0) shell_code_page = GetConsoleOutputCP();
      SetConsoleOutputCP(CP_UTF8);
    }
  std::atexit([] {
    std::fflush(stdout);
    restore_console();
  });
}

// _isatty() would say yes to NUL.
bool is_terminal(Stream stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode);
}

std::optional<std::string> read_line() {
  std::string line = is_terminal(Stream::input) ? console_line() : piped_line();
  if (line.empty()) return std::nullopt;
  if (line.ends_with('\n')) line.pop_back();
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

// ExitProcess() would let each library clean up, on locks that other threads may hold.
void exit_now(int status) {
  restore_console();
  TerminateProcess(GetCurrentProcess(), status);
  std::abort();
}

void before_fatal_end(void (*handler)(Fatal)) {
  if (std::exchange(fatal_handler, handler)) return;
  SetConsoleCtrlHandler(on_console_event, TRUE);
  earlier_filter = SetUnhandledExceptionFilter(on_exception);
  std::signal(SIGABRT, [](int) { fatal_handler(Fatal::crash); });
}

}  // namespace ptec::os
