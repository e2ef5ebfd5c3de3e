"""Fixtures and contract suites for a lab's own tests."""
