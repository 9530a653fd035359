import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prostate_qc.archive import zips
from prostate_qc.archive.zips import Allowance, BadZip, members, open_member

FILES = {"a/1.dcm": b"first" * 100, "a/Müller.dcm": b"second", "empty": b""}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.comment = b"exported"
        archive.mkdir("a")
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def unzipped(data):
    file = io.BytesIO(data)
    return {name: open_member(file, member).read() for name, member in members(file, Allowance(len(data)))}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("before", [b"", b"a program that unpacks it"])
@pytest.mark.parametrize("is_huge", [False, True])
def test_a_zip_gives_its_files(method, before, is_huge, monkeypatch):
    if is_huge:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 3)
    assert unzipped(before + zipped(FILES, method)) == FILES


@pytest.mark.parametrize("name", ["../a", "a/../../b", "/etc/a", "C:\\a", "a\\..\\..\\b"])
def test_a_zip_that_unpacks_out_of_its_folder_is_refused(name):
    with pytest.raises(BadZip, match="out of its folder"):
        unzipped(zipped(FILES | {name: b""}))


def test_a_zip_that_unpacks_past_the_limit_is_refused_before_its_first_file(monkeypatch):
    monkeypatch.setattr(zips, "SMALL_BYTES", 1 << 20)
    assert len(unzipped(zipped({"mask": bytes(1 << 20)}))) == 1
    data = zipped(FILES | {"bomb": bytes(2 << 20)})
    with pytest.raises(BadZip, match="past its limit of 1 MB"):
        next(members(io.BytesIO(data), Allowance(len(data))))


def test_other_kinds_of_zip_are_named():
    with pytest.raises(BadZip, match="another method"):
        unzipped(zipped(FILES, zipfile.ZIP_BZIP2))
    locked = bytearray(zipped(FILES))
    locked[locked.rindex(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(BadZip, match="password"):
        unzipped(bytes(locked))


@given(st.integers(0, len(zipped(FILES)) - 9))
def test_a_zip_that_is_cut_short_is_refused(length):
    with pytest.raises(BadZip, match="cut short"):
        unzipped(zipped(FILES)[:length])
