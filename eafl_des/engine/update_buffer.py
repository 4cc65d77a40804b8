"""The buffers of an asynchronous run: the one that is filling, and the full ones that wait for their slot."""

from collections import deque
from dataclasses import dataclass, field
from itertools import chain

from eafl_des.engine.assignment import Assignment


@dataclass(eq=False)
class UpdateBuffer:
    """The finished work that carries one round's number."""

    round_number: int
    client_assignments: list[Assignment] = field(default_factory=list)  # the lost ones included
    updates: list[Assignment] = field(default_factory=list)
    server_versions: list[int] = field(default_factory=list)  # that the server's updates started from


class BufferQueue:
    def __init__(self, buffer_size: int, max_round_count: int) -> None:
        self._buffer_size, self._max_round_count = buffer_size, max_round_count
        self.filling = UpdateBuffer(1)
        self.full: deque[UpdateBuffer] = deque()

    def add_client_assignment(self, assignment: Assignment) -> None:
        buffer = self.filling
        buffer.client_assignments.append(assignment)
        if not assignment.failures:
            buffer.updates.append(assignment)
            if len(buffer.updates) == self._buffer_size and buffer.round_number <= self._max_round_count:
                self.full.append(buffer)
                self.filling = UpdateBuffer(buffer.round_number + 1)

    def get_oldest_version(self, default: int) -> int:
        """Return the oldest model version that an update in a buffer started from."""
        buffers = (*self.full, self.filling)
        versions = [each.model_version for buffer in buffers for each in buffer.updates]
        return min(chain(versions, *(buffer.server_versions for buffer in buffers)), default=default)
