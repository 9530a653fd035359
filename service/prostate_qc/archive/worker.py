"""A worker process of `pool.Pool`. It ends at once when its parent does, however that happens."""

import gc
import json
import os
import signal
import sys
import threading
from queue import SimpleQueue
from typing import Any

from prostate_qc.errors import ProstateQCError

MAX_CPU_S = 600  # for one study. Processor time, so that a busy host fails no exam


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no answer
    jobs: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[jobs], daemon=True).start()

    def say(**message: Any) -> None:
        print(json.dumps(message), file=answers, flush=True)

    gc.disable()  # collecting while torch is imported takes a fifth of a cold run
    from prostate_qc.archive.assessor import Assessor

    try:
        job = json.loads(jobs.get())
        assessor = Assessor(job)
        gc.freeze()
        gc.enable()
        say(ready=True)
        while True:
            signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
            result = assessor.assess(job, lambda draft: say(draft=draft.model_dump(mode="json")))
            say(result=result.model_dump(mode="json"))
            job = json.loads(jobs.get())
    except (ProstateQCError, OSError) as error:  # such as a full disk: the next exam would fare no better
        say(fatal=str(error))


def _listen(jobs: SimpleQueue[bytes]) -> None:
    for line in os.fdopen(os.dup(sys.stdin.fileno()), "rb"):
        jobs.put(line)
    os._exit(0)


if __name__ == "__main__":
    main()
