"""Testing with stokesd: a pytest plugin, a simulated rig, and the contracts of the device kinds.

pytest imports this wherever stokesd is installed, so it imports nothing itself.
"""

HARDWARE_OPTION = "--stokesd-hardware"
NEEDS_OPT_IN = f"this moves real hardware; opt in with {HARDWARE_OPTION}=RIG.toml"
