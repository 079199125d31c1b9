import json
from pathlib import Path

import numpy as np
import pytest
from playwright.async_api import async_playwright, expect

from streamer.audit.descriptions import add_descriptions
from tests.streamer.audit.commands import (
    ERROR,
    LINE,
    QUICK,
    A,
    B,
    audit_to_card,
    run_command,
    write_table,
)
from tests.support.programs import find_chromium

RAMP = {name: range(n, n + 35) for n, name in enumerate("abcdef")} | {"y": range(21, 230, 6)}
MARKUP = '</script><img src=x onerror="window.injected=1"><b>[red]bold'


def test_ramp_card_json():
    card = json.loads(run_command("audit", write_table(RAMP), "--json"))
    assert (card["budget"], card["iterations"]) == (99, 4545)
    assert card["collapsed"] == list("bcdef")
    assert {"shape": [6, 3, 1], "weights": 25}.items() <= card["shapes"][1].items()
    assert len(card["shapes"]) == 10
    assert card["mae"] < card["baseline_mae"] == 6
    assert card["leak_gap_percent"] > 15
    assert set(card["importance"]) == set("abcdef")


def test_the_headline_names_the_check_that_failed():
    card = audit_to_card(LINE) | {"signal": False, "verdict_vs_best": "undecided"}
    del card["verdict"]
    for key, name in ("gate", "the gate failed"), ("control", "the negative control failed"):
        verdict = add_descriptions(card | {key: card[key] | {"passed": False}})["verdict"]
        assert name in verdict
        assert verdict.count("failed") == 1


def test_an_exact_cycle_is_no_better_than_the_seasonal_rule():
    card = audit_to_card({"y": [1, 5, 2, 8, 3, 9] * 80})
    assert (card["best_baseline"], card["baselines"]["best"]["mae"]) == ("seasonal", 0)
    assert card["verdict_vs_best"] != "better"
    assert not card["verdict"].startswith("Signal")


def test_terminal_prints_verdict_collapse_scores_and_limits_in_order():
    text = run_command("audit", write_table(RAMP), *QUICK)
    assert text.splitlines()[0].startswith(("Signal:", "No signal found:"))
    assert text.index("--shared-scale") < text.index("MAE")
    assert text.count("Limit:") == len(audit_to_card(RAMP)["checks"]) == 12
    assert audit_to_card(RAMP, "--shared-scale")["collapsed"] == []


@pytest.mark.parametrize(
    ("columns", "verdict"),
    [
        (LINE, "Signal: y can be predicted"),
        ({"a": A, "y": B}, "No signal found: the model does not stand out"),
        ({"a": A, "y": 0 * A + 7}, "No signal found: y never changes."),
        ({"a": A, "y": np.sin(np.arange(200) / 5)}, "try --horizon 1"),
    ],
)
def test_verdict_includes_reason(columns, verdict):
    card = audit_to_card(columns)
    assert verdict in card["verdict"]
    assert card["signal"] == (columns is LINE)


def test_the_same_seed_gives_the_same_bytes_on_any_number_of_cores(monkeypatch):
    def collect_outputs(seed, cores):
        monkeypatch.setattr("os.cpu_count", lambda: cores)
        flags = "--iterations", 5, "--seed", seed, "--report", "card.html", "--save", "model"
        text = run_command("audit", write_table(LINE), "--json", *flags)
        return text, Path("card.html").read_bytes(), Path("model").read_bytes()

    first = collect_outputs(seed=7, cores=1)
    assert collect_outputs(seed=7, cores=4) == first
    assert all(a != b for a, b in zip(collect_outputs(seed=8, cores=4), first, strict=True))


def test_terminal_escapes_field_names():
    text = run_command("audit", write_table({"\x1b[2Jx": A, MARKUP: LINE["y"]}), *QUICK)
    assert "\x1b" not in text
    assert MARKUP in text


async def test_page_is_self_contained_and_escapes_field_names(tmp_path):
    columns = {MARKUP: A, "b": B, f"y: {MARKUP}": 3 * A + ERROR}
    card = audit_to_card(columns, "--report", "card.html")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=find_chromium())
        page, errors, addresses = await browser.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: addresses.append(request.url))
        await page.goto(address := (tmp_path / "card.html").as_uri(), timeout=120_000)
        await expect(page.locator(".js-plotly-plot")).to_have_count(6, timeout=120_000)
        await expect(page.locator("h1")).to_have_text("Signal")
        await expect(page.locator(".sentence")).to_contain_text(f"y: {MARKUP}")
        await expect(page.locator(".list li")).to_have_count(len(card["checks"]))
        await expect(page.locator(".ytick").filter(has_text="</script><img")).to_have_count(1)
        await expect(page.locator(".tile", has_text="predicts the mean")).to_contain_text(
            "Mean rule MAE"
        )
        for title_class in (".xtitle", ".ytitle"):
            await expect(page.locator(f".js-plotly-plot {title_class}")).to_have_count(6)
        assert await page.evaluate("window.injected") is None
    assert errors == []
    assert [url for url in addresses if not url.startswith("data:")] == [address]
