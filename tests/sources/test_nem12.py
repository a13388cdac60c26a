import pytest

from gridqa.domain.errors import GridqaError

HEADER = "100,NEM12,202406020100,FROM,TO"


def stream(suffix, value, *, unit="kWh", minutes=30, quality="A", day="20240601", meter="NMI1"):
    values = ",".join([str(value)] * (1440 // minutes))
    return [f"200,{meter},E1,1,{suffix},N1,S1,{unit},{minutes},", f"300,{day},{values},{quality},,,20240602010000,"]


def test_registers_add_up_to_channels(load):
    rows = [*stream("E1", 1), *stream("E2", 500, unit="Wh", minutes=15), *stream("B1", 0.25)]
    rows += [*stream("Q1", 2, unit="kVArh"), *stream("K1", 0.5, unit="kVArh")]
    loaded = load([HEADER, *rows, "900"])
    assert loaded.p[0] == ("NMI1", "2024-05-31 14:00", 30, 4)
    assert [loaded.kwh(channel) for channel in ("p_kw", "export_kw", "q_kvar")] == [96, 12, 72]
    assert not loaded.rejects


def test_other_suffixes_can_be_mapped_or_ignored(load):
    rows = [*stream("V1", 231, unit="", minutes=10), *stream("T1", 1, unit="kVAh"), *stream("E1", 1)]
    loaded = load(rows, v_volt={"name": "V1", "unit": "V"}, ignore_labels="T*")
    assert {row[2:] for row in loaded.channels["v_volt"]} == {(10, 231)}
    assert (loaded.kwh(), loaded.rejects) == (48, [])


def test_a_file_that_went_through_a_spreadsheet(load):
    rows = [HEADER, *stream("E1", 0.25), "900"]
    saved = load(["Meter data;;", *(row.rstrip(",").replace(",", ";").replace(".", ",") for row in rows)])
    assert (saved.p, saved.rejects) == (load(rows).p, [])


def test_quality_flags(load):
    loaded = load([*stream("E1", 1, quality="V"), "400,1,44,A,,", "400,45,47,S14,1,", "400,48,48,N"])
    assert loaded.estimated == [row[:2] for row in loaded.p[44:47]]
    assert [row[3] for row in loaded.p] == [2] * 47 + [None]


def test_a_bad_record_spoils_no_other(load):
    short, undated, wordy = stream("E1", 1, day="20240602"), stream("E1", 1, day="June"), stream("E1", 1, meter="NMI2")
    short[1] = short[1].replace(",1,1,", ",1,", 1)
    wordy[1] = wordy[1].replace(",1,", ",x,", 1)
    headless = stream("E1", 1, meter="NMI3")
    headless[0] = headless[0][1:]
    loaded = load([HEADER, *stream("E1", 1), *short, *undated, *wordy, *headless, *stream("T1", 1)])
    assert sorted({reject[1] for reject in loaded.rejects}) == [5, 7, 9, 10, 11, 13]
    assert [row[0] for row in loaded.p] == ["NMI1"] * 48 + ["NMI2"] * 47


def test_a_resent_day_replaces_the_first(load):
    loaded = load([HEADER, *stream("E1", 1, quality="E52"), *stream("E1", 2)])
    assert (loaded.kwh(), loaded.estimated, len(loaded.rejects)) == (96, [], 48)


def test_nem13_is_refused(load):
    with pytest.raises(GridqaError, match="NEM13"):
        load([HEADER.replace("NEM12", "NEM13"), "250,NMI1"])
