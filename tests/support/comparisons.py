"""Feeds and pipelines with challengers and slices."""

import random
from contextlib import closing, contextmanager

from streamer.config.loading import load_settings
from streamer.reporting.summary import summarize_pipeline
from streamer.runtime.pipelines import open_pipeline
from tests.support.challengers import PREFIX
from tests.support.feeds import build_envelopes
from tests.support.plant import MARKUP, START, send_records


def load_options(limits=None, **flags):
    """Return the settings of `flags`. A `challenger` without a module is one of the tests'."""
    names = [name if ":" in name else PREFIX + name for name in flags.pop("challenger", ())]
    variables = {f"STREAMER_LIMITS_{k.upper()}": str(v) for k, v in (limits or {}).items()}
    return load_settings(None, flags | {"challenger": names}, variables)


def run_feed(messages, store=None, batch_size=4096, **flags):
    """Return the summary and the events after `messages`. With a `store`, continue and save it."""
    envelopes = build_envelopes(messages)
    with closing(open_pipeline(load_options(**flags), store)) as pipeline:
        for start in range(0, len(envelopes), batch_size):
            pipeline.process_envelopes(envelopes[start : start + batch_size])
        if store is not None:
            store.save(pipeline)
        return summarize_pipeline(pipeline), list(pipeline.events)


def run_stream(messages, store=None, **flags):
    """Return the summary's only entry after `messages`."""
    (entry,) = run_feed(messages, store, **flags)[0]["streams"]
    return entry


def generate_orders(count, seed=0, broken_from=None, broken_region="north"):
    """Records with a champion, a better and a worse challenger, and a region with 4% of them."""
    rng = random.Random(seed)
    for index in range(count):
        region = broken_region if rng.random() < 0.04 else rng.choice(("east", "south", "west"))
        expected, shared = rng.gauss(30, 5), rng.gauss(0, 1)
        offset = 6 * (region == broken_region and broken_from is not None and index >= broken_from)
        yield {
            "minutes": expected + shared,
            "eta": expected + rng.gauss(0, 1) + offset,
            "good": expected + rng.gauss(0, 0.3),
            "bad": expected + rng.gauss(0, 3),
            "region": region,
        }


@contextmanager
def open_compared_pipeline(start=START):
    """Yield a pipeline with a winner, a failing and a saturated challenger, and a broken slice."""
    settings = load_options(
        target="minutes",
        prediction=["eta", "good", MARKUP],
        challenger=["Layered", "build_nothing"],
        slice="region",
    )
    orders = generate_orders(2500, broken_from=0, broken_region=MARKUP)
    with closing(open_pipeline(settings)) as pipeline:
        records = [order | {MARKUP: order.pop("bad"), "dead": 1} for order in orders]
        send_records(pipeline, "orders", records, start)
        yield pipeline
