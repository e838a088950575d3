"""A day's work in real Firefox, behind a TLS proxy: at a desk by mouse, and at a phone's size by keyboard."""

import numpy as np

from streamsr.config.settings import load
from tests.web.site import secret_in, tls_proxy
from tools.rig import wait_for
from tools.rig.firefox import firefox

GATE = ".camera[data-state=online]"


def test_the_page_works_in_firefox(run, folder, config, tmp_path):
    with tls_proxy(tmp_path, run.http) as address, firefox(tmp_path) as tab:
        tab.send("SetWindowRect", width=1360, height=900)
        tab.send("Navigate", url=f"{address}?camera=dock")
        tab.wait_for_text(".labels", "NORTH GATE")
        tab.click(".spots button[aria-label^=NORTH]")
        tab.wait_for_text(".caption", "NORTH GATE: read")
        wait_for(lambda: tab.evaluate("document.querySelector('.scene img')?.naturalWidth") == 960, "the scene")
        tab.click(f"{GATE} .set-up")
        tab.wait_for_text("[data-kind]:focus", "Add a zone")
        tab.click("[data-kind=masks]")
        for corner in (corners := [(0.02, 0.02), (0.12, 0.02), (0.02, 0.2)]):
            tab.click("#editor .picture", *corner)

        tab.send("SetWindowRect", width=400, height=800)
        tab.evaluate("document.querySelector('[data-kind=zones]').focus()")
        tab.press("Enter", "Enter", "Right", "Enter", "Up", "Enter", "Escape")
        tab.click("#save")
        tab.wait_for_text("#secret-dialog[open]", "owner.secret")
        tab.press(*secret_in(folder), "Enter")
        tab.wait_for_text("#editor .result", "Saved in")
        tab.press("Escape")
        tab.send("Navigate", url=f"{address}?view=cameras")
        tab.wait_for_text("#status", "lab")
        tab.press("/", *"hh xy 48", "Enter")
        tab.wait_for_text("#feed .text", "4821,HH XY")
        tab.send("Navigate", url=f"{address}?kind=values")
        tab.wait_for_text(".chart output", "-19 °C")
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth && innerWidth < 560")
    gate = load(config).cameras["gate"]
    np.testing.assert_allclose(gate.masks["mask1"], corners, atol=0.005)
    assert gate.zones == {"zone1": [[0.5, 0.5], [0.55, 0.5], [0.55, 0.45]]}
