"""A backup is checked as a whole before anything is restored from it."""

import shutil
import subprocess
from pathlib import Path

import pytest
from sqlalchemy import func, select
from typer.testing import CliRunner

from prostate_qc.cli.main import app as cli
from prostate_qc.errors import ProstateQCError
from prostate_qc.store.tables import Study
from prostate_qc.store.upkeep.backup import back_up, restore_from
from prostate_qc.store.upkeep.backup_check import DATABASE, MANIFEST, check
from tests.harness.system import require
from tests.harness.web import migrated_store

RELEASE_0_1_0 = Path(__file__).parents[1] / "migration" / "stored-0.1.0.tar.xz"


@pytest.fixture(scope="module")
def backups(tmp_path_factory):
    """One made by release 0.1.0, and one made now of the same studies."""
    folder = tmp_path_factory.mktemp("backups")
    shutil.unpack_archive(RELEASE_0_1_0, folder / "old", filter="data")
    restore_from(folder / "old", store := migrated_store(folder / "data"))
    (next(store.files.root.glob("*/*")) / "@eaDir").mkdir()
    assert not back_up(store, folder / "new").damaged
    return folder


def an_image(backup):
    return min(backup.glob("studies/*/*/*.dcm"))


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


def zero(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(4096))


DAMAGE = {
    "no images": (lambda backup: shutil.rmtree(backup / "studies"), "is missing"),
    "an empty image": (lambda backup: cut(an_image(backup), 0), "is empty"),
    "half an image": (lambda backup: cut(an_image(backup), 0.5), "has changed|is cut short"),
    "a zeroed header": (lambda backup: zero(an_image(backup), 0), "has changed|garbled"),
    "an empty database": (lambda backup: cut(backup / DATABASE, 0), "backup.sqlite"),
    "half a database": (lambda backup: cut(backup / DATABASE, 0.5), "backup.sqlite"),
    "zeroed pixels": (lambda backup: zero(an_image(backup), 6000), "has changed"),
    "half a manifest": (lambda backup: cut(backup / MANIFEST, 0.5), MANIFEST),
    "no manifest": (lambda backup: (backup / MANIFEST).unlink(), MANIFEST),
}


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return migrated_store(tmp_path_factory.mktemp("empty"))


@pytest.mark.parametrize(
    ("made", "damage"), [*(("new", d) for d in DAMAGE), *(("old", d) for d in [*DAMAGE][:6])]
)
def test_nothing_is_restored_from_a_damaged_backup(backups, empty, tmp_path, made, damage):
    do_damage, named = DAMAGE[damage]
    do_damage(backup := shutil.copytree(backups / made, tmp_path / "backup"))
    assert CliRunner().invoke(cli, ["backup", "--verify", str(backup)]).exit_code == 1
    with pytest.raises(ProstateQCError, match=named):
        restore_from(backup, empty)
    with empty.read() as session:
        assert (session.scalar(select(func.count(Study.id))), list(empty.files.root.iterdir())) == (0, [])


def test_whole_backups_verify_and_stay_unchanged(backups):
    for made in ("old", "new"):
        before = sorted((backups / made).rglob("*"))
        assert "is whole" in CliRunner().invoke(cli, ["backup", "--verify", str(backups / made)]).output
        assert sorted((backups / made).rglob("*")) == before
    subprocess.run([require("sha256sum"), "--check", "--quiet", MANIFEST], cwd=backups / "new", check=True)


def test_the_rest_of_a_damaged_backup_is_salvaged_and_the_next_backup_names_the_loss(backups, tmp_path):
    backup = shutil.copytree(backups / "new", tmp_path / "backup")
    zero(lost := an_image(backup), 6000)
    store = migrated_store(tmp_path / "data")
    assert restore_from(backup, store, salvage=True).studies == 2
    assert back_up(store, tmp_path / "next").damaged == {str(lost.relative_to(backup)): "is missing"}
    assert not check(tmp_path / "next").damaged
