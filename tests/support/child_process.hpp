// Runs part of a test in a forked process.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>

namespace tenon::testing {

/// The exit status of a child that runs `body`: what that returns, 100 if it throws, or 128 plus a signal.
template <typename Body>
int status_of_child(const Body& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    for (const int signal : {SIGSEGV, SIGABRT, SIGALRM}) {
      std::signal(signal, SIG_DFL);
    }
    alarm(120);
    try {
      _exit(body());
    } catch (const std::exception& fault) {
      std::fprintf(stderr, "the child threw: %s\n", fault.what());
      _exit(100);
    }
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace tenon::testing
