#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>

#include "base/os/windows/win32.h"

namespace ptec::os {
namespace {

// The exit status that kill() leaves: STATUS_PROCESS_IS_TERMINATING.
constexpr DWORD killed_status = 0xC000010A;

// So that the child's C runtime splits the line into the same words: backslashes are doubled only before a quote.
std::wstring command_line(const std::vector<std::string>& command) {
  std::wstring line;
  for (const std::string& word : command) {
    line += line.empty() ? L"\"" : L" \"";
    size_t backslashes = 0;
    for (const wchar_t letter : widened(word)) {
      if (letter == L'"') line.append(backslashes + 1, L'\\');
      backslashes = letter == L'\\' ? backslashes + 1 : 0;
      line += letter;
    }
    line.append(backslashes, L'\\') += L'"';
  }
  return line;
}

// CreateProcess() would try the current folder first, which may be a model's.
std::wstring program_called(const std::string& name) {
  if (name.find_first_of(conventions.separators) != std::string::npos) return widened(name);
  const std::wstring folders = widened(environment_variable("PATH"));
  wchar_t found[MAX_PATH];
  const DWORD size = SearchPathW(folders.c_str(), widened(name).c_str(), L".exe", MAX_PATH, found, nullptr);
  if (folders.empty() || size == 0 || size >= MAX_PATH) throw_last_error(ERROR_FILE_NOT_FOUND);
  return found;
}

Handle inheritable(HANDLE handle) {
  HANDLE copy = nullptr;
  if (!DuplicateHandle(GetCurrentProcess(), handle, GetCurrentProcess(), &copy, 0, TRUE, DUPLICATE_SAME_ACCESS))
    throw_last_error();
  return owned(copy);
}

Handle open_device(const wchar_t* name) {
  return checked(CreateFileW(name, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
                             OPEN_EXISTING, 0, nullptr));
}

// Only a named pipe goes both ways. It has one instance, so if anyone else connected first, we could not.
std::array<Handle, 2> pipe_pair() {
  static std::atomic<int> count;
  const std::wstring name = LR"(\\.\pipe\ptec-)" + std::to_wstring(process_id()) + L'-' + std::to_wstring(count++) +
                            L'-' + std::to_wstring(GetTickCount64());
  constexpr DWORD buffer = 1 << 20;
  Handle ours =
      checked(CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
                               PIPE_REJECT_REMOTE_CLIENTS, 1, buffer, buffer, 0, nullptr));
  return {std::move(ours), open_device(name.c_str())};
}

// One read or write. The parent's end is asynchronous, and the child's simply blocks.
class Transfer {
 public:
  explicit Transfer(const Handle& pipe) : pipe_(raw(pipe)) {
    state.hEvent = CreateEventW(nullptr, TRUE, FALSE, nullptr);
    if (!state.hEvent) throw_last_error();
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    if (DWORD count = 0; pending_) {
      CancelIoEx(pipe_, &state);
      GetOverlappedResult(pipe_, &state, &count, TRUE);
    }
    CloseHandle(state.hEvent);
  }

  // Takes what ReadFile or WriteFile returned. Gives how many bytes moved, which is 0 if the other end is gone.
  DWORD finish(BOOL done, void (*waiting)()) {
    if (!done && GetLastError() != ERROR_IO_PENDING) return 0;
    pending_ = !done;
    while (pending_ && WaitForSingleObject(state.hEvent, 100) == WAIT_TIMEOUT) waiting();
    pending_ = false;
    DWORD count = 0;
    return GetOverlappedResult(pipe_, &state, &count, FALSE) ? count : 0;
  }

  OVERLAPPED state{};

 private:
  HANDLE pipe_;
  bool pending_ = false;
};

template <class Byte, class Step>
bool move_all(const Handle& pipe, std::span<Byte> bytes, void (*waiting)(), Step step) {
  while (!bytes.empty()) {
    Transfer transfer(pipe);
    DWORD count = std::min(bytes.size(), most_bytes_at_once);
    count = transfer.finish(step(raw(pipe), bytes.data(), count, &count, &transfer.state), waiting);
    if (count == 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

}  // namespace

bool send(const Handle& connection, std::span<const std::byte> bytes, void (*waiting)()) {
  return move_all(connection, bytes, waiting, WriteFile);
}

bool receive(const Handle& connection, std::span<std::byte> bytes, void (*waiting)()) {
  return move_all(connection, bytes, waiting, ReadFile);
}

Child spawn(const std::vector<std::string>& command, const Handle& errors) {
  auto [ours, theirs] = pipe_pair();
  const Handle nowhere = open_device(L"NUL");
  const Handle streams[] = {inheritable(raw(theirs)), inheritable(raw(nowhere)),
                            inheritable(raw(errors ? errors : nowhere))};
  HANDLE inherited[] = {raw(streams[0]), raw(streams[1]), raw(streams[2])};

  STARTUPINFOEXW startup{};
  startup.StartupInfo = {.cb = sizeof startup,
                         .dwFlags = STARTF_USESTDHANDLES,
                         .hStdInput = inherited[0],
                         .hStdOutput = inherited[1],
                         .hStdError = inherited[2]};
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> attributes(size);
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data());
  if (!InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size)) throw_last_error();
  const std::shared_ptr<void> cleanup(startup.lpAttributeList, DeleteProcThreadAttributeList);
  if (!UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                 static_cast<void*>(inherited), sizeof inherited, nullptr, nullptr))
    throw_last_error();

  // It gets a hidden console of its own, which ours sends no Ctrl-C.
  PROCESS_INFORMATION started{};
  if (!CreateProcessW(program_called(command[0]).c_str(), command_line(command).data(), nullptr, nullptr, TRUE,
                      EXTENDED_STARTUPINFO_PRESENT | CREATE_NO_WINDOW, nullptr, nullptr, &startup.StartupInfo,
                      &started))
    throw_last_error();
  CloseHandle(started.hThread);
  return {std::move(ours), reinterpret_cast<intptr_t>(started.hProcess)};
}

void kill(intptr_t process) { TerminateProcess(raw(process), killed_status); }

Ending wait_for(intptr_t process) {
  const Handle child(process);
  DWORD status = 0;
  WaitForSingleObject(raw(child), INFINITE);
  GetExitCodeProcess(raw(child), &status);
  if (status == killed_status) return {.killed = true, .cause = "a kill"};
  if (status < STATUS_GUARD_PAGE_VIOLATION) return {.status = static_cast<int>(status)};
  char cause[32];
  std::snprintf(cause, sizeof cause, "exception 0x%08lX", status);
  return {.cause = cause};
}

Handle adopt_connection() {
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  // Its standard input stays open, so a library's DLL is given another.
  Handle connection = owned(GetStdHandle(STD_INPUT_HANDLE));
  SetStdHandle(STD_INPUT_HANDLE, GetStdHandle(STD_OUTPUT_HANDLE));
  return connection;
}

// This waits for any read that is under way, which the parent's end cuts short.
bool parent_leaves_within(const Handle& connection, int milliseconds) {
  Sleep(milliseconds);
  return !PeekNamedPipe(raw(connection), nullptr, 0, nullptr, nullptr, nullptr);
}

// Windows cannot replace a process, so this one waits, and takes the other with it if it is killed.
void run_instead(const std::vector<std::string>& command) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
  HANDLE job = CreateJobObjectW(nullptr, nullptr);
  SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
  SetConsoleCtrlHandler([](DWORD) { return TRUE; }, TRUE);

  STARTUPINFOW startup{.cb = sizeof startup,
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                       .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                       .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
  PROCESS_INFORMATION started{};
  if (!CreateProcessW(widened(command[0]).c_str(), command_line(command).data(), nullptr, nullptr, TRUE, 0, nullptr,
                      nullptr, &startup, &started))
    throw_last_error();
  AssignProcessToJobObject(job, started.hProcess);
  DWORD status = 1;
  WaitForSingleObject(started.hProcess, INFINITE);
  GetExitCodeProcess(started.hProcess, &status);
  exit_now(static_cast<int>(status));
}

}  // namespace ptec::os
