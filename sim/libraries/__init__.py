"""Stand-ins for vendors' native libraries, with their call order and error codes."""

from stokesd.sim.libraries.ats_api import AtsApi
from stokesd.sim.libraries.daqmx import DaqBoard

__all__ = ["AtsApi", "DaqBoard"]
