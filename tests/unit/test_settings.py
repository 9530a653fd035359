import re
from pathlib import Path

import pytest

from prostate_qc.errors import ProstateQCError
from prostate_qc.settings import Settings, load_settings


def test_options_beat_variables_and_variables_beat_the_file(tmp_path, monkeypatch):
    file = tmp_path / "site.toml"
    file.write_text(
        'dicom_port = 1\nhttp_port = 2\nquiet_s = 7\n[pacs]\nhost = "pacs"\nae_title = "OLD"\n', "utf-8-sig"
    )
    monkeypatch.setenv("PQC_CONFIG", str(file))
    monkeypatch.setenv("PQC_DICOM_PORT", "3")
    monkeypatch.setenv("PQC_HTTP_PORT", "4")
    monkeypatch.setenv("PQC_PACS__AE_TITLE", "NEW")
    settings = load_settings(http_port=5, data_dir=None)
    assert (settings.quiet_s, settings.dicom_port, settings.http_port) == (7, 3, 5)
    assert (settings.pacs.host, settings.pacs.ae_title) == ("pacs", "NEW")


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("PQC_DICOM_PORT", "70000", "PQC_DICOM_PORT"),
        ("PQC_RETENSION_DAYS", "3", "PQC_RETENSION_DAYS"),
        ("PQC_RETENTION_DAYS", "0", "PQC_RETENTION_DAYS"),
        ("PQC_AE_TITLE", "LONGER_THAN_SIXTEEN", "PQC_AE_TITLE"),
        ("PQC_ALLOWED_SENDERS", "MR1", "AE_TITLE@ADDRESS"),
        ("PQC_LIMITS__SEVERE", "4", "severe"),
        ("PQC_LIMITS__SEVERE_MM", "1", "severe_mm"),
        ("PQC_SCANNERS", "{oops", "PQC_SCANNERS"),
        ("PQC_PACS__HOST", "pacs", "pacs.ae_title"),
        ("PQC_HTTP_HOST", "0.0.0.0", "http_tls_certificate"),
        ("PQC_HTTP_TLS_KEY", __file__, "http_tls_certificate"),
        ("PQC_DATABASE_URL", "mysql://pqc:secret@host/pqc", "PQC_DATABASE_URL"),
        ("PQC_PACS", '{"host": "10.0.0.9:104", "ae_title": "PACS"}', "the port is a setting of its own"),
        ("PQC_PACS", '{"host": "10.0.0.999", "ae_title": "PACS"}', "pacs.host"),
        ("PQC_SCANNERS", '{"A": {"station_names": "x,awp1"}, "B": {"station_names": ["AWP1 "]}}', "A and B"),
        ("PQC_SCANNERS", '{"MR1": {}, "mr1": {}}', "MR1 and mr1"),
        ("PQC_LIMITS__CHECKS__DWI_NOISE__FAIL", "nan", "limits.checks.dwi_noise.fail"),
        ("PQC_LIMITS__CHECKS__DWI_NOISE__FIAL", "3", "limits.checks.dwi_noise.fial"),
        ("TZ", "Europe/Londn", "Europe/Londn"),
        ("PQC_CONFIG", "absent.toml", "absent.toml"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, name, value, named):
    monkeypatch.setenv(name, value)
    with pytest.raises(ProstateQCError, match=re.escape(named)) as error:
        load_settings()
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "line", ["retention_days = true", "dicom_port = true", "limits.bulk_shift_mm = true", 'data_dir = ""']
)
def test_a_value_of_the_wrong_kind_is_not_taken_for_another(tmp_path, line):
    (tmp_path / "site.toml").write_text(line)
    with pytest.raises(ProstateQCError, match=line.partition(" ")[0]):
        load_settings(tmp_path / "site.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_variables_reach_into_the_files_scanners_and_limits(tmp_path, monkeypatch, encoding):
    (tmp_path / "site.toml").write_text(
        'data_dir = "~/pqc"\nscanners.Mr1.serial_numbers = [45012]\nlimits.checks.dwi_noise.fail = 4',
        encoding,
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TZ", "Europe/London")
    monkeypatch.setenv("PQC_CONFIG", "~/site.toml")
    monkeypatch.setenv("PQC_SCANNERS__MR1__STATION_NAMES", '["AWP1"]')
    monkeypatch.setenv("PQC_SCANNERS__MR2__AE_TITLES", "A, B")
    monkeypatch.setenv("PQC_LIMITS__CHECKS__DWI_NOISE__MARGINAL", "6.5")
    settings = load_settings()
    assert settings.data_dir == tmp_path / "pqc"
    first, second = settings.scanners["Mr1"], settings.scanners["MR2"]
    assert (first.station_names, first.serial_numbers, second.ae_titles) == (["AWP1"], ["45012"], ["A", "B"])
    assert dict(settings.limits.checks["dwi_noise"]) == {"marginal": 6.5, "fail": 4}


def test_off_loopback_only_listed_titles_from_listed_hosts_may_send(monkeypatch):
    assert load_settings().may_send("ANY", "127.0.0.1")
    assert not load_settings(dicom_host="0.0.0.0").may_send("ANY", "127.0.0.1")
    monkeypatch.setenv("PQC_ALLOWED_SENDERS", "MR1@192.0.2.5, MR 2@198.51.100.0/24,")
    settings = load_settings(dicom_host="::")
    assert settings.may_send("MR1", "::ffff:192.0.2.5")
    assert settings.may_send("MR 2", "198.51.100.77")
    assert not settings.may_send("MR1", "198.51.100.77")
    assert not settings.may_send("MR3", "192.0.2.5")


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}" not in manual] == []
