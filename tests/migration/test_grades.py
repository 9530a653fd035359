"""Labels and validations as release 0.1.0 kept them."""

from alembic import command
from sqlalchemy import select, text

from prostate_qc.settings import Settings
from prostate_qc.site.grading.labels import Label
from prostate_qc.store import scanners, validations
from prostate_qc.store.database import Store
from prostate_qc.store.schema import alembic_config, migrate
from tests.migration.test_stored_data import HERE, unpacked

AGAIN = """
    INSERT INTO assessments (id, study_id, scan_id, t2_fingerprint, state, created_at, dwi_series_uid,
        awaits_pacs, has_pixels, support)
    SELECT :id, study_id, scan_id, '', state, created_at, dwi_series_uid, 0, 0, 0
    FROM assessments ORDER BY created_at LIMIT 1
"""


def test_labels_go_to_their_readers_and_a_validation_to_whoever_gave_it(tmp_path):
    store = Store(Settings(data_dir=unpacked(HERE / "site-0.1.0.tar.xz", tmp_path) / "data"))
    with store.write() as session:
        command.upgrade(alembic_config(session.connection()), "0003")
        session.execute(text("DELETE FROM labels"))
        for day, (reader, label) in enumerate(
            [("ames", "v1_under_4"), ("brook", "v2_under_2"), ("ames", "v1_4_or_more")], 1
        ):
            session.execute(text(AGAIN), {"id": f"again{day}"})
            values = f"'again{day}', 'pi_qual', '{label}', '{reader}', '2025-01-0{day} 00:00:00'"
            session.execute(
                text(f"INSERT INTO labels (assessment_id, task, label, reader, at) VALUES ({values})")
            )
        session.execute(text("INSERT INTO scanners (name, validated, shadow) VALUES ('MR9', 1, 0)"))
        for actor, value in [("first", "true"), ("first", "false"), ("chief", "true"), ("later", "true")]:
            entry = "INSERT INTO audit VALUES (NULL, '2025-02-01', :actor, 'changed_scanner', NULL, :detail)"
            session.execute(text(entry), {"actor": actor, "detail": f'MR9: {{"validated":{value}}}'})
    migrate(store)
    with store.read() as session:
        found = session.scalars(select(Label).order_by(Label.reader)).all()
        assert [(each.reader, each.version, each.label) for each in found] == [
            ("ames", "v1", "v1_4_or_more"),
            ("brook", "v2", "v2_under_2"),
        ]
        assert len({each.scan_id for each in found}) == 1
        assert scanners.profile(session, "MR9").validated
        assert validations.in_force(session, "MR9").by == "chief"
