from prostate_qc.measure.bundle import (
    DEFAULT_BUNDLE,
    ENSEMBLE,
    NETWORKS,
    PROTOTYPES,
    bundle_version,
    checksum,
)


def test_the_manifest_and_the_card_describe_these_files():
    listed = dict(
        line.split()[::-1] for line in (DEFAULT_BUNDLE / "manifest.sha256").read_text().splitlines()
    )
    assert listed == {name: checksum(DEFAULT_BUNDLE, name) for name in (*NETWORKS, ENSEMBLE, PROTOTYPES)}
    assert bundle_version(DEFAULT_BUNDLE) in (DEFAULT_BUNDLE / "MODEL_CARD.md").read_text()


def test_the_bundle_stays_under_30_mb():
    assert sum(path.stat().st_size for path in DEFAULT_BUNDLE.iterdir()) < 30e6
