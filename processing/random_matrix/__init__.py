"""Random-matrix separation of ballistic light."""
