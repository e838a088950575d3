from streamsr.render.captions import Cue, captions

CUES = [Cue(3599.9996, 0, 3725.5, "<b>A</b> --> {\\an8} & B"), Cue(1, 0, 2, "first\n\nline")]


def test_a_signs_text_is_never_markup():
    assert "".join(captions(CUES, "vtt")).split("\n\n") == [
        "WEBVTT",
        "00:00:01.000 --> 00:00:02.000\nfirst\ufffd\ufffdline",
        "01:00:00.000 --> 01:02:05.500\n&lt;b&gt;A&lt;/b&gt; --&gt; {\\an8} &amp; B",
        "",
    ]
    *_, number, times, text = "".join(captions(CUES, "srt")).strip().splitlines()
    assert (number, times) == ("2", "01:00:00,000 --> 01:02:05,500")
    assert not set(text) & set("<>{}\\")
