"""The C functions of the libzmq that pyzmq has loaded, for compiled code.

This is the only use of pyzmq's private interface. pyproject.toml bounds its version for this.
"""

import ctypes
import sys
from typing import Any

import numpy as np
import zmq
from numpy.typing import DTypeLike

from engine.jit import bind_external_function

_LIBRARY = ctypes.CDLL(sys.modules[zmq.backend.Socket.__module__].__file__)


def _bind_function(name: str, *argument_types: DTypeLike) -> Any:
    address: Any = ctypes.cast(_LIBRARY[name], ctypes.c_void_p).value
    return bind_external_function(name, address, np.intc, *argument_types)


zmq_recv = _bind_function("zmq_recv", np.intp, np.intp, np.intp, np.intc)
zmq_getsockopt = _bind_function("zmq_getsockopt", np.intp, np.intc, np.intp, np.intp)
zmq_errno = _bind_function("zmq_errno")


def get_socket_address(socket: zmq.Socket[bytes]) -> int:
    """Return the pointer that libzmq's functions take for `socket`."""
    return socket.underlying
