"""Importing this loads the daemon and its engine, for `tests.support.forking`."""

import streamer.cli.main
import streamer.runtime.daemon
import streamer.runtime.warm_up

streamer.runtime.warm_up.load_compiled_code()
