"""What filters, rotators, shutters and spectrometer ports must do."""

import math
from typing import ClassVar

import pytest

from stokesd.daemon.testing.contracts.device import CANCELLED, NEVER, DeviceContract
from stokesd.drivers.kinds import (
    Filter,
    Interrupted,
    Rotator,
    Shutter,
    Spectrometer,
    Unsupported,
)


class FilterContract(DeviceContract):
    protocol = Filter

    def use(self, device: Filter) -> None:
        assert device.tune(device.range_nm[0], NEVER) == pytest.approx(device.range_nm[0], abs=1)

    def test_tunes_across_its_range_and_reads_back(self, opened: Filter) -> None:
        low, high = opened.range_nm
        assert 0 < low <= high
        for wanted_nm in opened.bands_nm or (high, round((low + high) / 2), low):
            reached_nm = opened.tune(wanted_nm, NEVER)
            assert reached_nm == pytest.approx(wanted_nm, abs=1)
            assert opened.wavelength_nm(NEVER) == reached_nm

    def test_refuses_what_it_cannot_reach_and_stays_put(self, opened: Filter) -> None:
        low, high = opened.range_nm
        before_nm = opened.tune(low, NEVER)
        for wanted_nm in (low - 2, high + 2, math.nan):
            with pytest.raises(Unsupported):
                opened.tune(wanted_nm, NEVER)
        assert opened.wavelength_nm(NEVER) == before_nm

    def test_can_be_interrupted(self, opened: Filter) -> None:
        with pytest.raises(Interrupted):
            opened.tune(opened.range_nm[1], CANCELLED)
        self.use(opened)

    def test_estimates_its_time(self, opened: Filter) -> None:
        low, high = opened.range_nm
        assert opened.tune_time_s(low, low) == 0
        assert 0 <= opened.tune_time_s(low, high) < math.inf


class RotatorContract(DeviceContract):
    protocol = Rotator
    angles_deg: ClassVar[tuple[float, ...]] = (22.5, 135.0, -15.0, 0.0)
    tolerance_deg: ClassVar[float] = 0.1

    def use(self, device: Rotator) -> None:
        wanted_deg = self.angles_deg[0]
        reached_deg = device.move_to(wanted_deg, NEVER)
        assert reached_deg == pytest.approx(wanted_deg, abs=self.tolerance_deg)

    def test_moves_and_reads_back(self, opened: Rotator) -> None:
        for wanted_deg in self.angles_deg:
            near = pytest.approx(wanted_deg, abs=self.tolerance_deg)
            assert opened.move_to(wanted_deg, NEVER) == near
            assert opened.angle_deg(NEVER) == near

    def test_opens_at_home_and_finds_it_again(self, opened: Rotator) -> None:
        home_deg = opened.angle_deg(NEVER)
        self.use(opened)
        opened.home(NEVER)
        assert abs(math.remainder(opened.angle_deg(NEVER) - home_deg, 360)) <= self.tolerance_deg

    def test_refuses_an_angle_that_is_no_number(self, opened: Rotator) -> None:
        for wanted_deg in (math.nan, math.inf):
            with pytest.raises(Unsupported):
                opened.move_to(wanted_deg, NEVER)
        self.use(opened)

    def test_can_be_interrupted(self, opened: Rotator) -> None:
        with pytest.raises(Interrupted):
            opened.move_to(self.angles_deg[-1], CANCELLED)
        self.use(opened)

    def test_estimates_its_time(self, opened: Rotator) -> None:
        assert opened.move_time_s(30, 30) == 0
        assert 0 < opened.move_time_s(30, 40) < math.inf


class ShutterContract(DeviceContract):
    protocol = Shutter

    def use(self, device: Shutter) -> None:
        device.pass_beam(NEVER)
        assert device.passes_beam(NEVER)

    def test_starts_blocked(self, opened: Shutter) -> None:
        assert not opened.passes_beam(NEVER)

    def test_repeating_a_command_does_not_toggle(self, opened: Shutter) -> None:
        for _ in range(2):
            self.use(opened)
        for _ in range(2):
            opened.block_beam()
            assert not opened.passes_beam(NEVER)

    def test_is_blocked_after_reconnecting(self, opened: Shutter) -> None:
        self.use(opened)
        opened.close()
        opened.open(NEVER)
        assert not opened.passes_beam(NEVER)

    def test_stays_blocked_when_interrupted(self, opened: Shutter) -> None:
        with pytest.raises(Interrupted):
            opened.pass_beam(CANCELLED)
        assert not opened.passes_beam(NEVER)


class SpectrometerContract(DeviceContract):
    protocol = Spectrometer
    exposures_s: ClassVar[tuple[float, ...]] = (2e-6, 3e-6)

    def use(self, device: Spectrometer) -> None:
        for wanted_s in self.exposures_s:
            assert device.set_exposure(wanted_s, NEVER) == pytest.approx(wanted_s, rel=0.01)

    def test_sets_the_exposure_and_reads_it_back(self, opened: Spectrometer) -> None:
        self.use(opened)

    def test_refuses_an_impossible_exposure(self, opened: Spectrometer) -> None:
        for wanted_s in (0.0, -1.0, 1e6, math.nan):
            with pytest.raises(Unsupported):
                opened.set_exposure(wanted_s, NEVER)
        self.use(opened)

    def test_can_be_interrupted(self, opened: Spectrometer) -> None:
        with pytest.raises(Interrupted):
            opened.set_exposure(self.exposures_s[0], CANCELLED)
        self.use(opened)
