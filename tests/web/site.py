"""A journal with a past, a client for the API, and a TLS proxy."""

import base64
import io
import json
import shutil
import subprocess
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

import trustme
from PIL import Image

from streamsr.config.settings import JournalConfig
from streamsr.core.evidence import Crops, Evidence
from streamsr.events import Alert, Passage, TextEvent, Value, envelop
from streamsr.journal.journal import Journal
from tools.rig import PATIENCE_S, free_port, require, wait_for

MARKUP = "<img src=x onerror=alert(1)>"
START = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=5)
FILLERS = 70
PHONE = {"width": 340, "height": 700}


def at(minutes):
    return START + timedelta(minutes=minutes)


def sighting(name, text, minutes=0, camera="gate", kind="text.end", block=None, y=0, confidence=0.95):
    event = TextEvent(kind, name, block or name, 0, 0.0, text, confidence, [[0, y]] * 4, 5.0, 9)
    return envelop(event, camera, at(minutes))


def alert(rule, about, **more):
    fields = {key: value for key, value in about.items() if key not in ("v", "type", "seq", "time", "camera")}
    event = Alert(rule, fields | {"lines": [about["id"]]} | more)
    return envelop(event, about["camera"], datetime.fromisoformat(about["time"]))


def value(number, minutes, name="freezer"):
    return envelop(Value(name, number, "" if number is None else str(number), "°C", 0.99, 0, 0.0), "lab", at(minutes))


def pictures(*names):
    file = io.BytesIO()
    Image.new("RGB", (64, 36), (200, 30, 30)).save(file, "PNG")
    png = base64.b64encode(file.getvalue()).decode()
    return Evidence({}, dict.fromkeys(names, Crops(png, png, [[0.2, 0.2], [0.6, 0.2], [0.6, 0.4], [0.2, 0.4]])), png)


def write_past(folder):
    """One van was seen at the dock, and then many things were at the gate."""
    van = sighting("van", "KX65 PRT", 0, "dock")
    rows = [
        sighting("top", "HH XY", 1, kind="text.new", block="b"),
        sighting("low", "4821", 1, kind="text.new", block="b", y=9),
    ]
    lines = [{"id": "van", "text": "KX65 PRT"}, {"id": "word", "text": "BAKERY"}]
    passage = Passage("passage", "trip", "KX65 PRT", "KX65 PRT", 0.97, lines, ["street", "yard"], 0.0, 3.0, 75, 3.0)
    columns = {"The name of the firm that owns or leases the vehicle, as it is registered": "Bakery", "Owner": MARKUP}
    fillers = [sighting(f"n{count}", f"LOT {count:03}", 10 + count) for count in range(FILLERS)]
    unknown = sighting("old", "ARCHIVED", 3, "tape") | {"file": "tapes/1.mp4", "recorded": None, "first_seen": 12.5}
    with closing(Journal(folder / "data", JournalConfig())) as journal:
        journal.append(
            [van, alert("vans", van, columns=columns), envelop(passage, "dock", at(0.1))], pictures("van", "trip")
        )
        journal.append([*rows, *(row | {"type": "text.end"} for row in rows), sighting("tag", MARKUP, 2), unknown])
        journal.append([value(number, 30 * place) for place, number in enumerate([-21.0, -18.5, -7.4, None, -19.0])])
        journal.append([one for filler in fillers for one in (filler, alert("lots", filler))])


def call(run, path, body=None, secret=None, **headers):
    """Returns the status and the answer of a GET or, with a body, of a PUT."""
    headers |= {"X-Streamsr-Secret": secret} if secret else {}
    with closing(HTTPConnection(run.http, timeout=PATIENCE_S)) as connection:
        connection.request(
            *(("GET", f"/api/v1{path}", None) if body is None else ("PUT", f"/api/v1{path}", json.dumps(body))), headers
        )
        response = connection.getresponse()
        content = response.read()
    return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content


def secret_in(folder):
    return (folder / "data" / "owner.secret").read_text().strip()


def give_secret(page, folder):
    page.get_by_label("The secret").fill(f" {secret_in(folder)} ")
    page.keyboard.press("Enter")


@contextmanager
def tls_proxy(folder, address):
    """Runs nginx with no setting but `proxy_pass`, so it changes `Host`. Gives the page's URL under a prefix."""
    require(program := shutil.which("nginx", path="/usr/sbin:/usr/bin:/usr/local/bin"), "nginx")
    port, pem = free_port(), folder / "proxy.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    temporary = "".join(
        f"{kind}_temp_path {folder}/nginx;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}} http {{ access_log off; {temporary}"
        f" server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {pem}; ssl_certificate_key {pem};"
        f" location /site/cameras/ {{ proxy_pass http://{address}/; }} }} }}"
    )
    with subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"]) as nginx:
        try:
            wait_for((folder / "nginx.pid").exists, "nginx")
            yield f"https://127.0.0.1:{port}/site/cameras/"
        finally:
            nginx.kill()
