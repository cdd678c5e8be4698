"""What no real log reaches. Past these, reading stops at once."""

MOST_WINDOWS = 200_000
MOST_HOSTS = 2_000_000
MOST_RELATIONS = 64
MOST_KINDS = 256
LONGEST_LINE = 1 << 20
LONGEST_SILENCE_YEARS = 5
