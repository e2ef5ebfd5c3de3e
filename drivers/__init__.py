"""One module per device, behind the small protocols of `stokesd.drivers.kinds`."""
