from streamsr.core.backoff import STEADY_S, Backoff


def test_waits_grow_to_a_limit_and_start_again_after_a_steady_run():
    backoff = Backoff(first_s=1, longest_s=5)
    assert [backoff.after(lasted_s) for lasted_s in (0, 0, 1, 0, 0, STEADY_S, 0)] == [1, 2, 4, 5, 5, 1, 2]
