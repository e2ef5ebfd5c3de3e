"""The `oct` rig."""
