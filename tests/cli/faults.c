// Preloaded into the command, to bring a fault about at an exact point. Each variable counts calls from 1.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

void *__libc_malloc(size_t), *__libc_memalign(size_t, size_t);

static int started, is_worker;
static atomic_long allocations, writes, mappings, replies;

static long setting(const char* name) { return getenv(name) ? atol(getenv(name)) : 0; }

__attribute__((constructor)) static void start(int count, char** words) {
  started = 1;
  is_worker = count > 1 && strcmp(words[1], "--worker") == 0;
}
__attribute__((destructor)) static void end(void) {
  if (setting("COUNT")) fprintf(stderr, "%ld\n", (long)allocations);
}

static int no_memory(void) {
  static long at = -1, from;
  if (!started) return 0;
  if (at < 0) from = setting("NO_MEMORY_FROM"), at = setting("NO_MEMORY_AT");
  const long call = ++allocations;
  return (call == at || (from && call >= from)) && (errno = ENOMEM);
}
void* malloc(size_t size) { return no_memory() ? NULL : __libc_malloc(size); }
void* aligned_alloc(size_t alignment, size_t size) { return no_memory() ? NULL : __libc_memalign(alignment, size); }

int pthread_create(pthread_t* thread, const pthread_attr_t* how, void* (*run)(void*), void* argument) {
  return setting("NO_THREADS") ? EAGAIN : REAL(pthread_create)(thread, how, run, argument);
}

static int disk_is_full(void) {
  const long call = ++writes;
  if (call == setting("STOP_AT_WRITE")) raise(SIGSTOP);
  return setting("FULL_FROM") && call >= setting("FULL_FROM") && (errno = ENOSPC);
}
ssize_t pwrite(int file, const void* bytes, size_t size, off_t at) {
  return disk_is_full() ? -1 : REAL(pwrite)(file, bytes, size, at);
}
int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return disk_is_full() ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

// As on NFS.
int open(const char* path, int flags, ...) {
  if ((flags & O_TMPFILE) == O_TMPFILE && setting("NO_UNNAMED_FILES")) return errno = EOPNOTSUPP, -1;
  va_list more;
  va_start(more, flags);
  const int mode = va_arg(more, int);
  va_end(more);
  return REAL(open)(path, flags, mode);
}

void* mmap(void* at, size_t size, int protection, int flags, int file, off_t offset) {
  void* start = REAL(mmap)(at, size, protection, flags, file, offset);
  if (file >= 0 && ++mappings == setting("STOP_AT_MAPPING")) raise(SIGSTOP);
  return start;
}

ssize_t send(int socket, const void* bytes, size_t size, int flags) {
  if (is_worker && ++replies == setting("KILL_WORKER_AT")) raise(SIGKILL);
  return REAL(send)(socket, bytes, size, flags);
}
