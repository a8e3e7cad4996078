"""The main job: find the videos, skip what is done, run the rest, record it."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from vidprep.corpus.ledger import open_ledger
from vidprep.corpus.locations import Location, check_apart, open_source, open_store
from vidprep.corpus.owner import new_owner
from vidprep.corpus.source import Fetcher
from vidprep.recipe import DEFAULT_PROFILE
from vidprep.run.destination import Destination
from vidprep.run.dispatch import Dispatcher, Progress
from vidprep.run.job import Context
from vidprep.run.launch import checked_engine, open_executor
from vidprep.run.options import read_settings
from vidprep.run.result import CompressResult, summarise
from vidprep.run.resume import Resume
from vidprep.run.search import Search


def compress(
    src: Location,
    out: Location | None = None,
    *,
    profile: Location = DEFAULT_PROFILE,
    progress: Callable[[Progress], None] | None = None,
    **settings: Any,
) -> CompressResult:
    """Re-encode the videos of `src` into `out`, which defaults to `src` + "_compressed".

    `settings` are the flags of `vidprep compress`, with underscores. A bad setting raises
    UsageError before any work, and failing storage raises StorageError. A bad video becomes a
    failed record, and the run goes on.
    """
    started = time.monotonic()
    recipe, options = read_settings(profile, settings)
    source = open_source(src)
    target = source.default_output() if out is None else open_store(out)
    check_apart(source, target)
    owner = new_owner()
    with ExitStack() as stack:
        fetcher = stack.enter_context(closing(Fetcher(source, owner)))
        search = Search(fetcher, target, options)
        executor = stack.enter_context(closing(open_executor(options, settings.get("scheduler"))))
        engine = checked_engine(options, recipe, executor)
        context = Context(source, target, recipe, owner, options, engine)
        destination = Destination(context)
        work = stack.enter_context(
            closing(Dispatcher(context, executor, destination, fetcher, progress))
        )
        with work.recording():
            with open_ledger(target, keep_lines=False) as ledger:
                resume = Resume(context, ledger)
                for selected in search:
                    work.take(resume.step(selected))
                work.record(list(resume.healed(search.shard)))
            if not options.dry_run:
                destination.open()
                search.note_size(owner)
            work.finish()
    return summarise(context, work, search, time.monotonic() - started)
