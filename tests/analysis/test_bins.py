from datetime import datetime, timedelta

import numpy as np
import pytest

from bgs import UsageError
from bgs.analysis.bins import bin_edges, daily_spans, parse_daily, parse_every, time_within
from bgs.time import DAY, HOUR, SECOND, as_datetime, microseconds, parse_zone

MINUTE = 60 * SECOND
CLOCK_CHANGES = [
    ("Europe/Berlin", "2024-03-31"),
    ("Europe/Berlin", "2024-10-27"),
    ("America/Sao_Paulo", "2018-11-04"),  # which had no midnight
    ("Australia/Lord_Howe", "2024-04-07"),  # by half an hour
    ("Asia/Kathmandu", "2024-05-01"),
]


def minutes(name, day):
    """The zone, and each minute of three days around this one, in UTC and on the zone's clock."""
    zone, first = parse_zone(name), microseconds(datetime.fromisoformat(day)) - DAY
    times = np.arange(first, first + 3 * DAY, MINUTE)
    clock = [microseconds(as_datetime(t).astimezone(zone).replace(tzinfo=None)) for t in times.tolist()]
    return zone, times, np.array(clock)


@pytest.mark.parametrize(("name", "day"), CLOCK_CHANGES)
def test_bins_and_daily_hours_follow_the_clock(name, day):
    zone, times, clock = minutes(name, day)
    start, stop = int(times[0]), int(times[-1])
    for every in (15 * MINUTE, HOUR, 2 * HOUR, DAY):
        edges = bin_edges(start, stop, every, zone)
        begins = (clock[1:] % every == 0) | (np.diff(clock // every) > 0)
        assert edges[0] <= start < edges[1]
        assert edges[1:-1].tolist() == times[1:][begins].tolist()
    for text, wanted in (
        ("22:00-02:30", (clock + 2 * HOUR) % DAY < 4.5 * HOUR),
        ("2-3", clock % DAY // HOUR == 2),
    ):
        spans = daily_spans(start, stop + MINUTE, parse_daily(text), zone)
        assert (time_within(spans, times, times + MINUTE) == wanted * MINUTE).all()


def test_too_many_bins_are_refused():
    with pytest.raises(UsageError, match="longer --every"):
        bin_edges(0, 30 * DAY, SECOND, parse_zone("UTC"))


@pytest.mark.parametrize("value", ["15min", " 15 Minutes", "15m", "0.25h", "900", 900, timedelta(minutes=15)])
def test_lengths_as_people_type_them(value):
    assert parse_every(value) == 15 * MINUTE


@pytest.mark.parametrize("text", ["22:00-06:00", "22-6", "10pm to 6 AM", "22:00 \u2013 6:00", "2200-0600"])
def test_hours_as_people_type_them(text):
    assert parse_daily(text) == (22 * HOUR, 8 * HOUR)


@pytest.mark.parametrize(
    ("parse", "text"),
    [(parse_every, text) for text in ("", "0min", "-1h", "1 month", "nan", "999d")]
    + [(parse_daily, text) for text in ("", "22:00", "22:00-", "25-6", "6-6", "1-2-3", "22:00Z-06:00Z")],
)
def test_what_is_neither_is_refused(parse, text):
    with pytest.raises(UsageError):
        parse(text)
