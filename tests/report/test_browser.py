"""The report in a real browser."""

import shutil

from tests.support.browser import visit
from tests.support.hostile_names import HOSTILE

# Measures the report in a narrow and a wide frame. Its scripts would run, as there is no sandbox.
PROBE = """<link rel="icon" href="data:,"><body><script>
const measure = (src, width) => new Promise(done => {
  const frame = Object.assign(document.createElement("iframe"), {src, width, height: 800});
  const blocked = [];
  frame.onload = () => {
    const page = frame.contentDocument, all = tag => [...page.querySelectorAll(tag)];
    all("details").forEach(details => details.open = true);
    done({
      blocked,
      title: page.title,
      scripts: page.scripts.length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      answerTops: all(".answers section").map(x => x.getBoundingClientRect().top),
      pictureWidths: all("img").map(x => x.naturalWidth && x.width),
      deadLinks: all("a").filter(x => !page.querySelector(x.getAttribute("href"))).length,
      names: all("td.name").map(x => x.textContent),
    });
  };
  document.body.append(frame);
  frame.contentWindow.addEventListener("securitypolicyviolation", x => blocked.push(x.blockedURI));
});
Promise.all([measure("report.html", 360), measure("report.html", 1200), measure("control.html", 9)])
  .then(seen => setTimeout(() => fetch("/", {method: "POST", body: JSON.stringify(seen)}), 200));
</script>"""
# It shows that the probe would see what a page's policy blocks.
CONTROL = """<meta http-equiv="Content-Security-Policy" content="default-src 'none'">
<script>document.title = "ran"</script>"""


def test_it_fits_wide_and_narrow_runs_nothing_and_asks_for_nothing(report, tool, tmp_path):
    shutil.copy(report, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    (tmp_path / "control.html").write_text(CONTROL)
    (narrow, wide, control), requests = visit(tmp_path / "probe.html", tool)
    assert set(requests) == {"/probe.html", "/report.html", "/control.html"}
    assert control["blocked"] == ["inline"]
    for seen in (narrow, wide):
        assert seen["blocked"] == []
        assert seen["title"] == "el-yolov5n on scenes"
        assert seen["scripts"] == seen["overflow"] == seen["deadLinks"] == 0
        assert len(seen["pictureWidths"]) >= 14 and min(seen["pictureWidths"]) > 300
        assert seen["names"] == list(HOSTILE.values())[:4]
    assert len(set(wide["answerTops"])) == 1 and len(set(narrow["answerTops"])) == 3
    assert max(narrow["answerTops"]) < 800  # each begins on the first screen
