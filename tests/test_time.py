from datetime import UTC, datetime

import numpy as np
import pytest

from bgs.errors import UsageError
from bgs.time import Period, microseconds, parse_time, parse_zone


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        ("2026-06-01 10:30:15", ["2026-06-01-10-30-15", "2026_06_01_10_30_15", "2026-6-1 10.30.15"]),
        ("2026-06-01 10:30:15", ["Mon Jun 1 10:30:15 2026", "20260601T103015", "2026:06:01 10:30:15"]),
        (
            "2026-06-01 07:30:00",
            ["2026-06-01 07.30", "2026-06-01-07-30", "1. 6. 2026 7:30", "1 June 2026, 7h30"],
        ),
        (
            "2026-06-01 08:00:00",
            ["2026-06-01 8:00", "2026-06-01T08", "Monday, June 1st, 2026 at 8\u202fa.m."],
        ),
        ("2026-06-01 00:05:00", ["2026-06-01\xa012:05 AM"]),
        ("2026-06-02 00:00:00", ["2026-06-01 24:00"]),
        ("2026-06-01 10:30:15.250000", ["2026-06-01 10:30:15,25"]),
        (
            "2026-06-01 10:30:00-05:00",
            ["2026-06-01T10:30-05", "2026-06-01 10:30 UTC-5", "20260601T1030-0500"],
        ),
        ("2024-03-25 13:20:30+00:00", ["1711372830", "1711372830000", "2024-03-25t13:20:30z"]),
    ],
)
def test_forms(expected, texts):
    for text in texts:
        assert str(parse_time(text)) == expected
        assert Period.parse(text, None, "UTC").start == microseconds(datetime.fromisoformat(expected))


@pytest.mark.parametrize(
    "text",
    [
        *("2026-06-01-10-30-15-05", "2026-06-01 10:30-15", "2026-06-01 10:30.5", "2026-06-01 07.5"),
        *("2026-06-01 25:00", "2026-06-01 13:00 am", "2026-06-01 10:30 CST", "2026-06-01 10:30 x", "2026-06"),
        *(
            "01/02/2026 10:30",
            "26-06-01 10:30",
            "2026-06-31 10:30",
            "2026-06-01+02:00",
            "June 2026 10:30",
            "",
        ),
        *(True, float("nan"), np.datetime64("NaT")),
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError):
        Period.parse(text, None, "UTC")


def test_zones_in_any_letter_case():
    assert [str(parse_zone(text)) for text in ("europe/berlin", " AMERICA/New York")] == [
        "Europe/Berlin",
        "America/New_York",
    ]
    assert parse_zone("utc") is UTC
    with pytest.raises(UsageError, match="unknown time zone"):
        parse_zone("../zoneinfo/UTC")


def test_a_camera_is_selected_as_it_looks():
    assert Period().select({"Tor\xa0Su\u0308d": True, "yard": True}, ["Tor Süd"]) == ["Tor\xa0Su\u0308d"]
