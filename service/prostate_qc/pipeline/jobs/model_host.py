from prostate_qc.measure.model_host import ModelHost as _Host


class ModelHost(_Host):
    def __init__(self, *args) -> None:  # type: ignore[no-untyped-def]
        super().__init__(*args)
        self.run(lambda models: models.warm_up())
