"""Simulated traffic as the eight files of the original CICIDS2017 release, 12-hour clock included."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field

from benchmark.datasets.simulation.traffic import DAY, Scenario, Traffic
from benchmark.datasets.simulation.writing import IS_ATTACK, LOCAL_TIME, append, as_text, details_generator, flow_sizes

WINDOW_SECONDS = 300
MONDAY = int(datetime(2017, 7, 3, tzinfo=UTC).timestamp())
FILES = (
    # The name, the hour of the week at which the file ends, and the label of its attacks.
    ("Monday-WorkingHours", 24, "Infiltration"),
    ("Tuesday-WorkingHours", 48, "SSH-Patator"),
    ("Wednesday-workingHours", 72, "DoS Hulk"),
    ("Thursday-WorkingHours-Morning-WebAttacks", 72 + 13, "Web Attack - Brute Force"),
    ("Thursday-WorkingHours-Afternoon-Infilteration", 96, "Infiltration"),
    ("Friday-WorkingHours-Morning", 96 + 13, "Bot"),
    ("Friday-WorkingHours-Afternoon-PortScan", 96 + 15.5, "PortScan"),
    ("Friday-WorkingHours-Afternoon-DDos", 120, "DDoS"),
)
HEADER = (
    "Flow ID, Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp, Flow Duration,"
    " Total Fwd Packets, Total Backward Packets,Total Length of Fwd Packets, Total Length of Bwd Packets,"
    " Fwd Packet Length Max, Fwd Packet Length Min, Fwd Packet Length Mean, Fwd Packet Length Std,"
    "Bwd Packet Length Max, Bwd Packet Length Min, Bwd Packet Length Mean, Bwd Packet Length Std,Flow Bytes/s,"
    " Flow Packets/s, Flow IAT Mean, Flow IAT Std, Flow IAT Max, Flow IAT Min,Fwd IAT Total, Fwd IAT Mean,"
    " Fwd IAT Std, Fwd IAT Max, Fwd IAT Min,Bwd IAT Total, Bwd IAT Mean, Bwd IAT Std, Bwd IAT Max, Bwd IAT Min,"
    "Fwd PSH Flags, Bwd PSH Flags, Fwd URG Flags, Bwd URG Flags, Fwd Header Length, Bwd Header Length,Fwd Packets/s,"
    " Bwd Packets/s, Min Packet Length, Max Packet Length, Packet Length Mean, Packet Length Std,"
    " Packet Length Variance,FIN Flag Count, SYN Flag Count, RST Flag Count, PSH Flag Count, ACK Flag Count,"
    " URG Flag Count, CWE Flag Count, ECE Flag Count, Down/Up Ratio, Average Packet Size, Avg Fwd Segment Size,"
    " Avg Bwd Segment Size, Fwd Header Length,Fwd Avg Bytes/Bulk, Fwd Avg Packets/Bulk, Fwd Avg Bulk Rate,"
    " Bwd Avg Bytes/Bulk, Bwd Avg Packets/Bulk,Bwd Avg Bulk Rate,Subflow Fwd Packets, Subflow Fwd Bytes,"
    " Subflow Bwd Packets, Subflow Bwd Bytes,Init_Win_bytes_forward, Init_Win_bytes_backward, act_data_pkt_fwd,"
    " min_seg_size_forward,Active Mean, Active Std, Active Max, Active Min,Idle Mean, Idle Std, Idle Max, Idle Min,"
    " Label"
)
STATISTICS = HEADER.count(",") - 12
"""Columns between the byte counts and the label. No reader uses them, so they hold filler of a realistic width."""


class FlowScenario(Scenario):
    hosts: int = Field(17, ge=6, le=250)
    windows: int = Field(480, ge=5, le=600, multiple_of=5)
    """Shared equally by five days that start at 09:00."""
    events: int = Field(60_000, ge=1)
    campaigns: int = Field(1, ge=0, le=100)
    quiet_windows: float = Field(8, ge=6)


def write(scenario: Scenario, folder: Path) -> None:
    random = details_generator(scenario)
    day, slot = np.divmod(np.arange(scenario.windows), scenario.windows // 5)
    ends = [(MONDAY + hour * 3600) * 1000 for _, hour, _ in FILES]
    for events in Traffic(scenario, MONDAY + day * DAY + 9 * 3600 + slot * WINDOW_SECONDS, WINDOW_SECONDS):
        flows = flow_sizes(events, random).with_columns(
            file=np.searchsorted(ends, events["ms"].to_numpy(), side="right"),
            outside=random.integers(1, 255, len(events)),
        )
        for (file,), part in flows.partition_by("file", as_dict=True).items():
            name, _, label = FILES[file]
            rows = part.select(_columns(scenario.hosts, label, with_seconds=file == 0))
            append(folder / f"{name}.pcap_ISCX.csv", as_text(rows, "\r\n"), header=HEADER + "\r\n")


def _address(end: str, hosts: int) -> pl.Expr:
    """The busiest server stands for the Internet, and the last client for the NAT address."""
    return (
        pl.when(pl.col(end) == 0)
        .then(pl.format("203.0.113.{}", "outside"))
        .when(pl.col(end) == hosts - 1)
        .then(pl.lit("172.16.0.1"))
        .otherwise(pl.format("192.168.10.{}", end))
    )


def _columns(hosts: int, label: str, with_seconds: bool) -> list[pl.Expr]:
    source, destination = _address("source", hosts), _address("destination", hosts)
    protocol = pl.when(pl.col("port").is_in([53, 123])).then(17).otherwise(6)
    filler = (pl.col("bytes_back") / pl.col("packets_out")).round(6), pl.col("packets_out"), *[pl.lit(0)] * 2
    columns = [
        pl.concat_str(source, destination, "source_port", "port", protocol, separator="-"),
        *(source, pl.col("source_port"), destination, pl.col("port"), protocol),
        LOCAL_TIME.dt.strftime("%d/%m/%Y %I:%M:%S" if with_seconds else "%-d/%-m/%Y %-I:%M"),
        (pl.col("seconds") * 1e6).cast(pl.Int64),
        *map(pl.col, ("packets_out", "packets_back", "bytes_out", "bytes_back")),
        *(filler[index % len(filler)] for index in range(STATISTICS)),
        pl.when(IS_ATTACK).then(pl.lit(label)).otherwise(pl.lit("BENIGN")),
    ]
    return [column.alias(str(position)) for position, column in enumerate(columns)]
