"""A data set: OpenSSH logins, as rsyslog collects them from many hosts.

2027-01-04T09:30:12.5+00:00 web1 sshd[812]: Failed password for root from 10.0.0.7 port 51234 ssh2
"""

from collections.abc import Iterator

import polars as pl
from pydantic import Field

from benchmark.datasets.errors import UserError
from benchmark.datasets.layout import Layout
from benchmark.datasets.settings import Words
from benchmark.datasets.source import Source

LOGIN = (
    r"^(?<time>\S+) (?<destination>\S+) sshd\S* (?<outcome>Accepted|Failed) \S+ "
    r"for (?:invalid user )?(?<users>.*) from (?<source>\S+) port \d+"
)


class SshdLog(Source):
    """OpenSSH logins from syslog. Those of the accounts in dataset.stolen are the attacks."""

    class Settings(Source.Settings):
        stolen: Words = Field((), description="The accounts that an intruder used.")

    def layout(self) -> Layout:
        return Layout(counts=("failures",), distinct=("users",))

    def events(self) -> Iterator[pl.DataFrame]:
        for lines in pl.scan_lines([file.path for file in self.files], name="line", glob=False).collect_batches():
            logins = lines["line"].str.extract_groups(LOGIN).struct.unnest().drop_nulls()
            self.skipped["no login"] += len(lines) - len(logins)
            times = logins["time"].str.to_datetime("%+", strict=False)
            if times.has_nulls():
                raise UserError(f"{self.path}: {logins['time'].filter(times.is_null())[0]!r} is no RFC 3339 time.")
            events = logins.with_columns(time=times.dt.epoch("s"), failures=pl.col("outcome") == "Failed")
            stolen = self.settings.stolen
            yield events.with_columns(attack=pl.col("users").is_in(stolen)) if stolen else events
