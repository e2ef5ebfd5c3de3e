"""The `lctf` rig."""
