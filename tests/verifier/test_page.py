from html.parser import HTMLParser

from aegis.cases import Case
from aegis.inspection import Build, Inspection, Instructions, Kernel, Version
from aegis.inspection_page import page
from aegis.observations import Site
from aegis_verifier.diffs import diffs

MARKUP = "</td><script>alert(1)</script><img src=x>"


class Reading(HTMLParser):
    def __init__(self, data):
        super().__init__()
        self.tags, self.rows = set(), []
        self.feed(data.decode("ascii"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        if self.lasttag == "td":
            self.rows[-1].append(data)


def version(bits, *notes):
    build = Build(arch="sm_89", ptx=f"// {MARKUP}", instructions=Instructions(loads={bits: 2}), registers=bits // 4)
    site = Site(file="t.py", line=1, end_line=1, function=MARKUP, text="")
    return Version(kernels=(Kernel(site=site, builds=(build,)),), notes=notes)


def test_the_page_sets_before_beside_after_and_keeps_text_as_text():
    files = diffs({"t.py": b"y = 1\n"}, {"t.py": f"y = '{MARKUP}'\n".encode()})
    shown = Inspection(
        case=Case(dims={"n": MARKUP}), files=tuple(files), before=version(128), after=version(32, MARKUP)
    )
    read = Reading(page(shown))
    assert not read.tags & {"script", "img"}
    assert ["   1 - y = 1", f"   1 + y = '{MARKUP}'"] in read.rows
    assert [row[1:3] for row in read.rows if row[:1] == ["sm_89"]] == [
        ["Before", "2 × 128 bits"],
        ["After", "2 × 32 bits"],
    ]
    assert ["After", *["not measured"] * 5] in read.rows
