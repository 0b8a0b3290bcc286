"""The `schedule` command's work."""

import contextlib
import os
from collections.abc import Sequence
from zoneinfo import available_timezones

from ..digests import digest
from ..errors import UserError
from ..study.layout import Layout
from ..study.locking import locked
from ..study.params_file import ParamsFile
from .prefect_settings import quieten_prefect
from .printing import show
from .reaper import adopt_children
from .running import include_for_retraining, settle
from .servers import Servers


def schedule(
    layout: Layout, recipes: Sequence[str], cron: str, timezone: str, port: int | None
) -> None:
    """Until Ctrl-C. Without names, each tick retrains the recipes that the study then has."""
    if timezone not in available_timezones() | {"UTC"}:
        raise UserError(f"There is no time zone '{timezone}'. Give one such as Europe/Warsaw.")
    with contextlib.ExitStack() as stack:
        stack.enter_context(locked(layout, "schedule"))
        servers = stack.enter_context(Servers(layout))
        address = servers.prefect(port, adopt=True)
        adopt_children()
        quieten_prefect()

        from prefect.schedules import Cron
        from prefect.types.entrypoint import EntrypointType

        from .tick import STUDY_VARIABLE, tick
        from .training import reach_server

        try:
            when = Cron(cron, timezone=timezone)
        except ValueError as error:
            raise UserError(
                f"'{cron}' is no cron expression. '0 2 * * 0' is two in the morning on Sundays."
            ) from error
        with locked(layout):
            include_for_retraining(file := ParamsFile(layout.params), recipes)
            settle(layout, file)
        servers.wait()
        reach_server()
        os.environ[STUDY_VARIABLE] = str(layout.root)
        show(f"Prefect: {address}", f"Retraining on '{cron}', {timezone}. Press Ctrl-C to stop.")
        tick.serve(
            f"study-{digest(str(layout.root))[:8]}",
            schedule=when,
            parameters={"recipes": list(recipes)},
            limit=1,
            print_starting_message=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
