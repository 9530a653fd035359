"""Running the service's roles: one in this process, or all of them as its children."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import NoReturn

from sqlalchemy.exc import OperationalError

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.runtime.chores import in_background
from prostate_qc.pipeline.runtime.logs import log, start_logging
from prostate_qc.pipeline.runtime.worker import run_worker
from prostate_qc.settings import Settings
from prostate_qc.store.database import Store
from prostate_qc.store.heartbeats import ServiceRole
from prostate_qc.store.schema import migrate
from prostate_qc.store.upkeep import retention

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
STOP_DEADLINE_S = 10

RunApi = Callable[[Store], None]  # handed in, because the web layer lies above this one


def run_role(settings: Settings, role: ServiceRole, run_api: RunApi) -> NoReturn:
    """Run one role until SIGTERM or SIGINT. It exits with EX_CONFIG where starting again would not help."""
    start_logging(role, settings.log_level)
    stop = threading.Event()
    _on_signal(stop)
    status = os.EX_OK
    try:
        store = Store(settings)
        retention.record_settings(store)
        if role is ServiceRole.API:
            run_api(store)
        elif role is ServiceRole.LISTENER:
            from prostate_qc.pipeline.listener.server import run_listener

            run_listener(store, stop)
        else:
            run_worker(store, role, stop)
    except ProstateQCError as error:
        log.error(str(error))
        status = os.EX_CONFIG
    except OperationalError:
        log.error("The database is unavailable")
        status = os.EX_TEMPFAIL
    except Exception as error:  # from starting up, so its text is about no patient
        log.exception(f"The role cannot start: {error}")
        status = os.EX_CONFIG
    sys.stderr.flush()
    os._exit(status)  # without waiting for open associations and jobs: both are safe to cut short


def prepare(settings: Settings) -> None:
    """Bring the database up to this release."""
    store = Store(settings)
    migrate(store)
    store.engine.dispose()  # no connection may cross a fork


def run_all(settings: Settings, run_api: RunApi) -> None:
    """Start every role, and again any that dies. They are forked, to share the libraries loaded so far."""
    start_logging("serve", settings.log_level)
    prepare(settings)
    children: dict[ServiceRole, BaseProcess] = {}
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt_once)
    try:
        while True:
            for role in [role for role in ServiceRole if role not in children]:
                children[role] = multiprocessing.get_context("fork").Process(
                    target=_child, args=(settings, role, run_api)
                )
                children[role].start()
            wait([child.sentinel for child in children.values()])
            time.sleep(0.5)
            for role, child in list(children.items()):
                if child.exitcode == os.EX_CONFIG:
                    raise ProstateQCError(f"The {role} role cannot start; the log above says why.")
                if child.exitcode is not None:
                    log.error("A role died", extra={"which": role, "status": children.pop(role).exitcode})
    except KeyboardInterrupt:
        pass
    finally:
        for child in children.values():
            child.terminate()
        for child in children.values():
            child.join(STOP_DEADLINE_S)
            child.kill()


def _interrupt_once(*_: object) -> None:
    """A second signal would cut the stopping short, and leave roles running."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _child(settings: Settings, role: ServiceRole, run_api: RunApi) -> None:
    def die_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(os.EX_OK)

    in_background(die_with_parent)
    run_role(settings, role, run_api)


def _on_signal(stop: threading.Event) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: in_background(stop.set))  # a handler must not wait for a lock
