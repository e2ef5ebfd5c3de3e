"""Recording a live run: lossless, or ended as failed with the reason."""
