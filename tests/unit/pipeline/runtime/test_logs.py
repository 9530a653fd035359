import json
import logging
import sys

from prostate_qc.pipeline.runtime.logs import JsonLines


def test_an_error_is_logged_without_its_text():
    try:
        int("PHANTOM^CLEAN")
    except ValueError:
        record = logging.makeLogRecord(
            {"msg": "Failed", "levelname": "ERROR", "exc_info": sys.exc_info(), "study": 7}
        )
    text = JsonLines("listener").format(record)
    line = json.loads(text)
    assert (line["role"], line["study"], line["error"]) == ("listener", 7, "ValueError")
    assert line["traceback"][0].startswith("runtime/test_logs.py:")
    assert "PHANTOM" not in text
