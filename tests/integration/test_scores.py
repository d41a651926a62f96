import robotally


def test_recorded_scores_are_compared(tmp_path):
    for policy, score in [("a", 0.75), ("b", 0.25)]:
        with robotally.Recorder(tmp_path, policy=policy) as recorder:
            for _ in range(20):
                recorder.episode().finish(score=score)
    row = robotally.compare(tmp_path)["comparison"].row(0, named=True)
    assert (row["score_a"], row["score_b"], row["verdict"]) == (0.75, 0.25, "a")
