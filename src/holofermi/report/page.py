"""One self-contained HTML page, from headings, paragraphs, tables and figures."""

import base64
import re
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import jinja2
from markupsafe import Markup, escape

from holofermi.io.version import VERSION

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CODE_PATTERN = re.compile(r"`([^`]+)`")
_SUBSCRIPT_PATTERN = re.compile(r"(?<![A-Za-z_])([kvETφ])_([FHB])\b(?!\.\w)")


class Heading(NamedTuple):
    text: str


class Banner(NamedTuple):
    """A conclusion, with the reasons for it."""

    text: str
    tone: Literal["good", "doubtful", "bad"]
    reasons: Sequence[str] = ()


class Table(NamedTuple):
    header: Sequence[str]  # may be empty
    rows: Sequence[Sequence[Any]]


class Picture(NamedTuple):
    name: str  # of the PNG file beside the page, without its suffix
    figure: Figure
    caption: str


Block = str | Heading | Banner | Table | Picture

_BLOCKS_TEMPLATE = """\
{% for block in blocks %}{% set kind = block.__class__.__name__ %}
{% if kind == "Heading" %}<h2>{{ block.text | typeset }}</h2>
{% elif kind == "Banner" %}<div class="banner {{ block.tone }}">
<strong>{{ block.text | typeset }}</strong>
{% if block.reasons %}<ul>{% for reason in block.reasons %}<li>{{ reason | typeset }}</li>
{% endfor %}</ul>{% endif %}</div>
{% elif kind == "Table" %}<div class="table"><table>
{% if block.header %}<tr>
{% for cell in block.header %}<th>{{ cell | typeset }}</th>{% endfor %}</tr>
{% endif %}{% for row in block.rows %}
<tr>{% for cell in row | map("cell") %}<td style="text-align: left
{%- if cell | length < 28 %}; white-space: nowrap{% endif %}">{{ cell | typeset }}</td>
{% endfor %}</tr>
{% endfor %}</table></div>
{% elif kind == "Picture" %}<figure>
<img alt="{{ block.name }}" style="width: {{ (9.5 * block.figure.get_figwidth()) | round(1) }}rem"
src="data:image/png;base64,{{ images[block.name] }}">
<figcaption>{{ block.caption | typeset }}</figcaption></figure>
{% else %}<p>{{ block | typeset }}</p>
{% endif %}{% endfor %}"""

_PAGE_TEMPLATE = """\
<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{{ title }}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2rem }
img { max-width: 100% } figure { margin: 1.5rem 0 } figcaption { font-size: .9rem; color: #444 }
footer { font-size: .8rem; color: #666; margin-top: 3rem } sub { line-height: 0 }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .95rem }
th, td { padding: .2rem 1.2rem .2rem 0; border-bottom: 1px solid #ddd; vertical-align: top }
th { text-align: left; border-color: #444 }
.banner { padding: .6rem 1rem; border-left: 6px solid; margin: 1rem 0 } ul { margin: .3rem 0 }
.good { border-color: #2e7d32; background: #edf7ed }
.doubtful { border-color: #e09000; background: #fff6e0 }
.bad { border-color: #c62828; background: #fdecea }
</style></head><body><h1>{{ title }}</h1>
{% include "blocks" %}<footer>Drawn by holofermi {{ version }}. The numbers of equations and
tables are those of <cite>Holographic Learning from Fermionic Spectra: Application to Strange Metal
Phenomenology</cite>.</footer></body></html>
"""


def _format_cell(value: Any) -> str:
    if value is None or value != value:
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _render_markup(text: object) -> Markup:
    """Escape `text`, and render backticks as code and the subscripts of k_F, T_H etc. as <sub>."""
    parts = _CODE_PATTERN.split(str(escape(text)))
    parts[::2] = [_SUBSCRIPT_PATTERN.sub(r"\1<sub>\2</sub>", prose) for prose in parts[::2]]
    parts[1::2] = [f"<code>{code}</code>" for code in parts[1::2]]
    return Markup("".join(parts))


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.DictLoader({"blocks": _BLOCKS_TEMPLATE, "page": _PAGE_TEMPLATE}), autoescape=True
)
_ENVIRONMENT.filters.update(cell=_format_cell, typeset=_render_markup)
_ENVIRONMENT.globals["version"] = VERSION


def render_fragment(blocks: Iterable[Block]) -> str:
    """Render blocks as an HTML fragment for a notebook, with its pictures embedded."""
    blocks = list(blocks)
    images = {item.name: _encode_png(item.figure) for item in blocks if isinstance(item, Picture)}
    return _ENVIRONMENT.get_template("blocks").render(blocks=blocks, images=images)


def _encode_png(figure: Figure) -> str:
    from holofermi.report.journal import use_journal_style

    with use_journal_style():
        figure.savefig(buffer := BytesIO(), format="png")
    return base64.b64encode(buffer.getvalue()).decode()


class Page(NamedTuple):
    """A report, before it is written."""

    title: str
    blocks: Sequence[Block]

    def get_figures(self) -> dict[str, Figure]:
        return {block.name: block.figure for block in self.blocks if isinstance(block, Picture)}

    def write(self, output_directory: Path, format: str = "png") -> None:
        """Write `report.html`, with each figure beside it as PNG and in `format`.

        All text is escaped.
        """
        from holofermi.report.journal import write_figure

        images = {}
        for name, figure in self.get_figures().items():
            for suffix in dict.fromkeys(("png", format)):
                write_figure(figure, output_directory / f"{name}.{suffix}")
            images[name] = base64.b64encode(
                (output_directory / f"{name}.png").read_bytes()
            ).decode()
        html = _ENVIRONMENT.get_template("page").render(**self._asdict(), images=images)
        (output_directory / "report.html").write_text(html, encoding="utf-8")
