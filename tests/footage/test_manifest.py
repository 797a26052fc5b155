import pytest

from bgs.errors import UsageError
from bgs.footage import manifest
from tests.footage.archive_names import names, noted, scan, times, touch

HEADER = "path,camera,start\n"


@pytest.fixture
def read(tmp_path):
    touch(tmp_path / "archive", "a/1.mp4", "a/2.mp4")

    def read(text):
        (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return scan(tmp_path / "archive", layout=str(tmp_path / "list.csv"), timezone="Europe/Berlin")

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a/1.mp4,Tor Süd,2024-03-05 15:00:00\na/2.mp4,Tor Süd,2024-03-05 14:00:00",
        "\ufeffsep=;\r\nMy cameras;;\r\n;;\r\nStart Time;CAMERA;notes; Path \r\n"
        '05.03.2024 15:00;Tor Süd;"a;\nb";a\\1.mp4\r\n;;;\r\n05.03.2024 14:00; Tor Süd ;;.\\a\\2.mp4;\r\n',
        "file\tcamera\tstart (UTC)\ra/1.mp4\tTor Süd\t2024-03-05 14:00\ra/2.mp4\tTor Süd\t2024-03-05 13:00\r",
        HEADER + "archive/a/1.mp4,Tor Süd,2024-03-05 15:00\narchive/a/2.mp4,Tor Süd,2024-03-05 14:00",
    ],
)
def test_as_people_save_it(read, text):
    found = read(text)
    assert names(found) == {"Tor Süd": ["a/2.mp4", "a/1.mp4"]}
    assert times(found.cameras[0]) == ["2024-03-05 13:00:00", "2024-03-05 14:00:00"]
    assert not found.notes


@pytest.mark.parametrize(
    "start",
    [
        *("2024-03-25T13:20:30Z", "2024-03-25 08:20:30-05:00", "2024-03-25 15:20:30 GMT+2"),
        *("2024/03/25 14:20:30", "20240325_142030", "20240325142030", "2024-03-25 14.20.30"),
        *("25/03/2024 14:20:30", "3/25/24 2:20:30 PM", '"Mar 25, 2024 2:20:30 pm"', "25-Mar-2024 14:20:30"),
        *("1711372830", "1711372830000", "45376.59756944"),
    ],
)
def test_date_spellings(read, start):
    assert times(read(f"{HEADER}a/1.mp4,gate,{start}").cameras[0]) == ["2024-03-25 13:20:30"]


def test_a_whole_day_number_is_midnight_among_others_with_a_time(read):
    (camera,) = read(f"{HEADER}a/1.mp4,gate,45376\na/2.mp4,gate,45376.5").cameras
    assert times(camera) == ["2024-03-24 23:00:00", "2024-03-25 11:00:00"]


def test_one_clear_date_settles_the_others(read):
    (camera,) = read(f"{HEADER}a/1.mp4,gate,01/02/2024 10:00\na/2.mp4,gate,13/02/2024 10:00").cameras
    assert times(camera) == ["2024-02-01 09:00:00", "2024-02-13 09:00:00"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a/2.mp4,gate,01/02/2024 10:00", "'01/02/2024 10:00' does not show which number is the day: write"),
        ("a/2.mp4,gate,2024-03-05", "lacks the date or the time of day"),
        ("a/2.mp4,gate,14:20:30", "lacks the date or the time of day"),
        ("a/2.mp4,gate,2024-02-30 10:00", "cannot read the time"),
        ("a/2.mp4,gate,2024-03-05 10:00 XYZT", "cannot read the time"),
        ("a/2.mp4,,2024-03-05 10:00", "camera is empty"),
        ("a/1.mp4,yard,2024-03-05 10:00", "also on line 2"),
        ("a/2.mp4,gate\0,2024-03-05 10:00", "control character"),
        ('"a/2.mp4,gate,2024-03-05 10:00', "unexpected end"),
        ("a/2.mp4,gate,Mar 5, 2024 10:00", "more cells than the header"),
    ],
)
def test_what_could_be_misread_names_its_line(read, row, message):
    with pytest.raises(UsageError, match=rf"list\.csv: line 3.*{message}"):
        read(f"{HEADER}a/1.mp4,gate,2024-03-05 09:00\n{row}")


@pytest.mark.parametrize(
    ("text", "message"),
    [(b"", "no header"), ("path,start\na,b", "no header"), (HEADER, "no files"), (b"\xff\xfe", "CSV UTF-8")],
)
def test_not_a_manifest(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_ROWS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(manifest, limit, 50)
    with pytest.raises(UsageError, match="over the limit"):
        read(HEADER + "a/1.mp4,gate,\n" * 200)


def test_missing_outside_undated_and_unlisted_files(read, tmp_path):
    touch(tmp_path, "elsewhere/x.bin", "archive/frames/1.png", "archive/frames/2.png")
    found = read(
        f"{HEADER}{tmp_path}/archive/a/1.mp4,gate,2024-03-05 09:00\ngone.mp4,gate,2024-03-05 10:00\n"
        "../elsewhere/x.bin,gate,\nframes/,yard,2024-03-05 10:00"
    )
    assert names(found) == {
        "gate": ["a/1.mp4", "gone.mp4"],
        "gate-undated": [f"{tmp_path}/elsewhere/x.bin"],
        "yard": ["frames"],
    }
    assert found.cameras[1].files["version"][0].as_py()
    assert found.cameras[2].files["images"].to_pylist() == [True]
    assert noted(found, "1 file of footage NOT analysed")


def test_manifest_as_the_source(tmp_path):
    (touch(tmp_path, "a.mp4") / "list.csv").write_text(f"{HEADER}a.mp4,gate,2024-03-05 09:00")
    assert names(scan(tmp_path / "list.csv")) == {"gate": ["a.mp4"]}


def test_cameras_and_paths_that_look_alike_are_the_same(read, tmp_path):
    touch(tmp_path / "archive", "Su\u0308d.mp4")
    found = read(f"{HEADER}a/1.mp4,Tor\xa0Süd,\na/2.mp4,\u200bTor  Su\u0308d,\nSüd.mp4,Tor Süd,")
    assert names(found) == {"Tor Süd": ["a/1.mp4", "a/2.mp4", "Su\u0308d.mp4"]}
