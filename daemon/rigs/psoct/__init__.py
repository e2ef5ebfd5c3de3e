"""The `psoct` rig."""
