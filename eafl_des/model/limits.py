"""Upper limits on the size of inputs and runs, well above realistic use. docs/limits.md lists them."""

from dataclasses import dataclass

from eafl_des.model.errors import InputError


@dataclass(frozen=True)
class Limit:
    maximum: int
    unit: str

    def check_amount(self, amount: float, location: str, remedy: str) -> None:
        """Raise an InputError that names `location` and `remedy` if `amount` exceeds the maximum."""
        if amount > self.maximum:
            amount_text = f"{amount:,.0f}" if amount < 1e15 else f"{amount:.3g}"
            raise InputError(f"{location}: {amount_text} {self.unit}, and the limit is {self.maximum:,}; {remedy}")


CLIENTS = Limit(1_000_000, "clients")
SERVERS = Limit(1_000, "edge servers")
SERVER_CLIENT_PAIRS = Limit(20_000_000, "pairs of a server and a client")
ROUNDS = Limit(1_000_000, "rounds")
TIMELINE_ROWS = Limit(50_000_000, "timeline rows")
ACTIVITIES = Limit(2_000_000_000, "activities")
DEPARTURE_GROUPS = Limit(1_000, "groups of departures to plan for")
FILE_BYTES = Limit(1_000_000_000, "bytes in a file")
SCENARIO_BYTES = Limit(50_000_000, "bytes of TOML")
TRACE_ROWS = Limit(20_000_000, "trace rows")
AVAILABILITY_INTERVALS = Limit(200_000_000, "online intervals")
RATE_CHANGES = Limit(20_000_000, "changes of rate in one transfer")
STUDY_ROWS = Limit(10_000_000, "runs in a study")
STUDY_CELLS = Limit(10_000, "combinations of grid points and schemes")

# Products of a few such numbers stay far from overflow.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-30, 1e30
