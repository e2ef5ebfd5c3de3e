from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stokesd.daemon.rigs.lctf.schedule import Schedule, arrange
from stokesd.processing.polarimetry import analyzer_rows
from stokesd.protocol.strict import validate
from stokesd.protocol.sweep import Sweep


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("520:690:10", range(520, 691, 10)),
        ("690:660:10", [690, 680, 670, 660]),
        ("500:500.3:0.1", [500, 500.1, 500.2, 500.3]),
        ("500:525:10, 600 610", [500, 510, 520, 600, 610]),
        (550, [550]),
    ],
)
def test_wavelengths_as_people_type_them(typed, meant):
    assert Sweep(wavelengths_nm=typed).wavelengths_nm == tuple(meant)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"wavelengths_nm": "520:690"}, "START:STOP:STEP"),
        ({"wavelengths_nm": "520:690:0"}, "more than 2048"),
        ({"wavelengths_nm": "0:1e12:1"}, "more than 2048"),
        ({"wavelengths_nm": "400:2400:1," * 50_000}, "more than 2048"),
        ({"wavelengths_nm": [550, 550]}, "twice"),
        ({"wavelengths_nm": []}, "at least 1"),
        ({"wavelengths_nm": "nan"}, "neither a number"),
        ({"angles_deg": "optimal7"}, "did you mean"),
        ({"angles_deg": [0, 400]}, "360"),
        ({"exposure_s": [0.1, 0.2]}, "2 values for 18 bands"),
        ({"exposure_s": 0}, "greater than 0"),
        ({"repeats": 10**9}, "limit is 1,000,000"),
        ({"wavelength_nm": 550}, "did you mean 'wavelengths_nm'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_plan_is_refused_with_its_cause(values, message):
    with pytest.raises(ValueError, match=message):
        validate(Sweep, values)


@given(st.text("0123456789:,.-e n", max_size=16))
def test_any_text_is_a_plan_or_an_error(text):
    try:
        plan = validate(Sweep, {"wavelengths_nm": text})
    except ValueError:
        return
    assert Sweep.model_validate(plan.model_dump(mode="json")) == plan


@pytest.mark.parametrize(
    ("name", "variance"),
    [("paper", 21.4), ("optimal4", 20.6), ("optimal5", 16.6), ("OPTIMAL6", 13.7)],
)
def test_named_angles_follow_the_polarizer(name, variance):
    rows = analyzer_rows(Sweep(angles_deg=name).rotator_deg(17), 17)
    assert np.sum(np.linalg.pinv(rows) ** 2) == pytest.approx(variance, abs=0.06)
    assert Sweep().rotator_deg(45) == (0, 22.5, 45, 67.5, 90)


@given(st.permutations(range(500, 505)), st.integers(1, 5), st.integers(1, 3), st.booleans())
def test_every_step_comes_once_and_bands_complete_in_order(bands, block, average, revisit):
    plan = Sweep(
        wavelengths_nm=bands,
        angles_deg=[30, 0, 60, 10],
        average=average,
        repeats=2,
        revisit=revisit,
    )
    steps = list(Schedule(plan, block))
    taken = Counter((s.repeat, s.wavelength_nm, s.waveplate_deg) for s in steps if not s.revisit)
    assert len(taken) == 2 * 5 * 4
    assert set(taken.values()) == {average}
    assert [s.wavelength_nm for s in steps if s.part == s.parts - 1] == 2 * sorted(bands)
    of_one = [step for step in steps if (step.repeat, step.band) == (1, 0)]
    assert [step.part for step in of_one] == list(range((4 + revisit) * average))
    assert (of_one[0].waveplate_deg == of_one[-1].waveplate_deg) == revisit


@pytest.mark.parametrize(
    ("turn_s", "tune_s", "order"), [(0.5, 0.1, "angle-outer"), (0.1, 2, "wavelength-outer")]
)
def test_no_order_of_the_steps_is_faster(turn_s, tune_s, order):
    def move_s(a, b):
        turn, tune = abs(a.waveplate_deg - b.waveplate_deg), abs(a.wavelength_nm - b.wavelength_nm)
        return max(turn and turn_s + turn / 400, tune and tune_s + tune / 1000)

    plan = Sweep(wavelengths_nm=[600, 500], angles_deg=[40, 0, 20], revisit=False)
    schedule = arrange(plan, 100, move_s)
    least = min(sum(move_s(*pair) for pair in pairwise(tour)) for tour in permutations(schedule))
    assert schedule.order == order
    assert sum(schedule.move_times_s(move_s)) == pytest.approx(least)


def test_a_cube_too_large_for_memory_is_swept_in_blocks():
    plan = Sweep(wavelengths_nm="420:730:1", revisit=True, order="angle-outer")
    assert arrange(plan, 2048 * 2048, lambda a, b: 0).order == "angle-outer, by 21 bands"
