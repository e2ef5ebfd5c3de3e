"""The `underwater` rig."""
