import threading

import pytest

from stokesd.processing.jit import kernel
from stokesd.processing.threads import over_rows


def test_a_kernel_runs_where_its_cache_has_no_place(tmp_path):
    made = {"__name__": __name__}
    exec(compile("def twice(x): return 2 * x", tmp_path / "gone" / "twice.py", "exec"), made)
    assert kernel(made["twice"])(21) == 42


@pytest.mark.parametrize(
    ("rows", "least", "spans"),
    [
        (0, 1, []),
        (100, 1, [(0, 32), (32, 64), (64, 100)]),
        (100, 50, [(0, 48), (48, 100)]),
        (100, 51, [(0, 100)]),
    ],
)
def test_rows_are_shared_out_only_where_they_are_worth_a_thread(rows, least, spans):
    done = {}
    over_rows(lambda *span: done.update({span: threading.get_ident()}), rows, 3, least=least)
    assert sorted(done) == spans
    assert all((done[span] == threading.get_ident()) == (span[0] == 0) for span in spans)
