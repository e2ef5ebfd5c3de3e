"""The `psoct` rig in Chromium."""

import re

import numpy as np
import pytest

from tests.waiting import until

_PIXEL = """(canvas, [x, y]) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data].slice(0, 3);
}"""


@pytest.fixture(scope="module")
def daemon(browser, demo):
    small = {"a_lines": 64, "samples": 512, "line_rate_hz": 500, "sample": "scatterer"}
    with demo("psoct", {f"simulation.{key}": value for key, value in small.items()}) as daemon:
        yield daemon


def test_every_panel_is_live_and_a_setting_masks_the_entropy(screen, client):
    for panel in range(4):
        screen.expect_changing(panel)
    screen.expect("#plot-spectrum .figures").to_contain_text("balance H/V")
    screen.expect("#vital-calibration").to_contain_text("steps")
    screen.page.mouse.click(*screen.place(1, 0.5, 0.5))
    until(lambda: screen.reading(1)[0] is not None)
    screen.enter("processing.min_snr_db", "90")
    screen.expect("#plot-region").to_contain_text("masked100%")
    screen.expect(".reading >> nth=1").to_have_text("masked")
    screen.enter("processing.min_snr_db", "3")
    screen.expect(".reading >> nth=1").not_to_have_text("masked")


def test_colours_are_the_maps_and_masked_pixels_are_hatched(screen):
    magma = pytest.importorskip("matplotlib").colormaps["magma"]
    screen.pixels(1)
    screen.click("Hold", "True aspect")
    entropy = np.load(screen.download("Values"))["entropy"]
    canvas = screen.page.locator(".panel canvas").nth(1)
    screen.page.mouse.move(*screen.place(1, 0.7, 0.6))
    screen.page.mouse.wheel(0, -700)
    screen.page.mouse.move(*screen.place(1, 0.3, 0.3))
    until(lambda: screen.reading(1)[1][0] < 44)
    value, pixel = screen.reading(1)
    assert value == pytest.approx(entropy[pixel], rel=1e-3)
    colour = canvas.evaluate(_PIXEL, screen.place(1, 0.3, 0.3))
    assert colour == pytest.approx(255 * np.array(magma(value)[:3]), abs=4)

    screen.click("Fit")
    assert np.isnan(entropy[:, :8]).all()
    x, y = screen.place(1, 0.7, 0.02)
    until(lambda: len({tuple(canvas.evaluate(_PIXEL, (x + step, y))) for step in range(7)}) == 2)


def test_every_layer_in_the_menu_shows_a_picture_or_the_reason(screen, client):
    screen.click("6")
    refused = client.status().refused_products
    layers = screen.page.locator(".panel select >> nth=0 >> option").evaluate_all(
        "options => options.map((option) => option.value)"
    )
    assert len(layers) > 25
    for start in range(0, len(layers), 6):
        batch = layers[start : start + 6]
        for panel, layer in enumerate(batch):
            screen.show(panel, layer)
        for panel, layer in enumerate(batch):
            reason = "raster" if layer == "en_face" else refused.get(layer)
            if reason:
                screen.expect(f".panel .note >> nth={panel}").to_contain_text(reason)
            else:
                screen.expect(f".panel .note >> nth={panel}").to_be_empty()


def test_a_recording_with_products_completes_and_a_calibration_step_runs(screen, client):
    screen.pixels(1)
    screen.page.select_option("#contents", "shown")
    screen.press("r")
    until(lambda: client.status().recording.get("frames", 0) >= 2)
    screen.expect("#record").to_have_attribute("aria-pressed", "true")
    screen.press("r")
    screen.expect("#recording-progress").to_contain_text("Saved")
    written = client.status().recording["written"]
    assert set(written) == {"raw", "intensity", "entropy", "retardation", "optic_axis"}

    revision = client.status().revision
    screen.click("Calibrate")
    screen.page.click("#step-background button")
    screen.expect("#step-background").to_contain_text("Saved as")
    assert client.status().revision > revision


def test_an_axis_without_its_calibration_is_called_apparent(screen):
    screen.pixels(0)
    screen.expect_state("Live")
    words = """async (meta) => {
        const { caveats } = await import("/caption.js");
        const { currentRun } = await import("/pace.js");
        return caveats("optic_axis", { meta, run: currentRun() });
    }"""
    assert screen.page.evaluate(words, {"axis_calibrated": False}) == ["apparent axis"]
    assert screen.page.evaluate(words, {"axis_calibrated": True}) == []


def test_calibration_asks_for_the_angle_that_is_due_and_for_the_steps_that_apply(screen, client):
    screen.click("Calibrate")
    screen.expect("#step-waveplate .instruction").to_contain_text("at 0 degrees")
    screen.page.click("#step-waveplate button")
    screen.expect("#step-waveplate").to_contain_text(re.compile("again.* at 22.5 degrees"))
    single = {f"{table}.input_states": "single" for table in ("processing", "simulation")}
    client.set({"calibration.file": None, **single})
    screen.expect("#step-waveplate").to_have_count(0)
