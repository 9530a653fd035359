import io
import os
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest
from pydicom import Dataset, dcmwrite
from pydicom.uid import ExplicitVRBigEndian, ImplicitVRLittleEndian

from prostate_qc.archive import zips
from prostate_qc.archive.files import Opener, walk
from prostate_qc.archive.index import Index
from prostate_qc.errors import ProstateQCError
from tests.harness import series as make
from tests.harness.exams import encoded

A, B = (replace(make.EXAM, study_uid=uid) for uid in ("1.2.3", "1.2.34"))


def zipped(**files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name.replace("_", "."), data)
    return file.getvalue()


def in_syntax(dataset, syntax):
    dataset.file_meta.TransferSyntaxUID = syntax
    encoding = {"implicit_vr": syntax.is_implicit_VR, "little_endian": syntax.is_little_endian}
    dcmwrite(file := io.BytesIO(), dataset, enforce_file_format=True, **encoding)
    return file.getvalue()


def listed(source):
    with closing(Index()) as index, closing(Opener()) as opener:
        list(index.add(walk(source, lambda path: False)))
        studies = {
            uid: {file.name: opener.read(file) for file in index.files(uid)} for uid in index.studies()
        }
        return studies, {file.source: file for file in index.bad_files()}


def test_files_find_their_study_wherever_they_lie(tmp_path):
    a, b = make.t2(exam=A), make.t2(exam=B)
    related = Dataset()
    related.StudyInstanceUID, related.SeriesInstanceUID = B.study_uid, "1.9"
    a[1].RelatedSeriesSequence = [related]
    a1, a2, a3, b1 = encoded(a[0]), encoded(a[1]), in_syntax(a[2], ImplicitVRLittleEndian), encoded(b[0])
    b2 = in_syntax(b[1], ExplicitVRBigEndian)
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/a.txt").write_bytes(a1)
    (tmp_path / os.fsdecode(b"deep/M\xfcller")).write_bytes(b2)
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    (tmp_path / "deep/up").symlink_to(tmp_path.parent)
    (tmp_path / "both.ZIP").write_bytes(zipped(a=a2, inner_zip=zipped(b=b1, a=a3), DICOMDIR=b1))
    assert listed(tmp_path) == (
        {
            A.study_uid: {"both.ZIP/a": a2, "both.ZIP/inner.zip/a": a3, "deep/a.txt": a1},
            B.study_uid: {"both.ZIP/inner.zip/b": b1, "deep/M\ufffdller": b2},
        },
        {},
    )


def test_each_bad_file_gets_its_reason(tmp_path):
    image = encoded(make.t2()[0])
    nested = zipped(image=image)
    for _ in range(3):
        nested = zipped(a_zip=nested)
    damaged = bytearray(zipped(image=image))
    damaged[100:120] = bytes(20)
    files = {
        "notes.txt": (b"words", "no DICOM file"),
        "exams.7z": (b"7z", "no DICOM file"),
        "empty.dcm": (b"", "empty"),
        "cut.dcm": (image[:300], "has no SOPClassUID"),
        "cut.zip": (zipped(image=image)[:-30], "cut short"),
        "nested.zip/a.zip/a.zip/a.zip": (nested, "nested deeper"),
        "damaged.zip/image": (damaged, "damaged inside its zip"),
    }
    for name, (data, _) in files.items():
        (tmp_path / name.partition("/")[0]).write_bytes(data)
    (tmp_path / "link").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe")
    studies, bad = listed(tmp_path)
    assert not studies and bad.keys() == {*files, "link"}
    assert all(words in bad[name].reason for name, (_, words) in files.items())
    assert [name for name, file in bad.items() if file.harmless] == ["notes.txt"]
    with pytest.raises(ProstateQCError, match=r"cut\.zip: The zip is damaged"):
        listed(tmp_path / "cut.zip")


def test_a_zip_past_the_limit_costs_no_zip_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(zips, "SMALL_BYTES", 1 << 20)
    exam = zipped(image=encoded(make.t2(exam=A)[0]))
    (tmp_path / "all.zip").write_bytes(zipped(bomb_zip=zipped(zeros=bytes(2 << 20)), exam_zip=exam))
    studies, bad = listed(tmp_path / "all.zip")
    assert list(studies) == [A.study_uid] and "past its limit" in bad["all.zip/bomb.zip"].reason
