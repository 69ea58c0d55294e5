"""A time limit on an ``async with`` block.

Not ``asyncio.wait_for``: before Python 3.12 it drops a cancellation that comes just as the work ends, and a
cancelled trigger would then poll on.
"""

import sys

if sys.version_info >= (3, 11):
    from asyncio import timeout
else:
    from async_timeout import timeout

__all__ = ["timeout"]
