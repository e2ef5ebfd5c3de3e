"""Receive Jones, entropy and Stokes frames from a running `stokesd demo`."""

import numpy as np

from stokesd.protocol import Client

with Client() as client, client.newest("jones", "entropy", "stokes") as live:
    for frames in live:
        jones, entropy, stokes = frames["jones"], frames["entropy"], frames["stokes"]
        print(jones.seq, jones.data.shape, stokes.data.shape, np.nanmean(entropy.data))
