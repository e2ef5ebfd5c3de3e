"""Testing with stokesd: a pytest plugin, a simulated rig, and the contracts of the device kinds.

pytest imports this wherever stokesd is installed, so it imports nothing itself.
"""
