"""Processes that start at once, as forks of one that has already loaded the engine."""

import multiprocessing
import os
import runpy
import sys

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.support.warm_parent"])


class Fork:
    """`python -m MODULE ARGUMENTS`, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, module, arguments, log, env):
        process_arguments = (module, arguments, str(log), dict(env or os.environ))
        self._process = CONTEXT.Process(target=_run_module, args=process_arguments)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, signal_number):
        if self.poll() is None:
            os.kill(self.pid, signal_number)

    def wait(self, timeout):
        self._process.join(timeout)
        return self.poll()


def _run_module(module, arguments, log, env):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    os.environ.update(env)
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__")
