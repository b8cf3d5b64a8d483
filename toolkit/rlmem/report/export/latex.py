"""A manuscript, or one table, as LaTeX."""

import unicodedata
from collections.abc import Iterable

from rlmem.report.export.blocks import (
    CELL_PADDING,
    CONTROL,
    TALLEST_FIGURE,
    Block,
    FigureBlock,
    Heading,
    Paragraph,
    Strip,
    TableBlock,
    strips,
)
from rlmem.report.text.emphasis import Run, runs
from rlmem.report.text.tables import Printed

_MATHS = {"−": "-", "′": "'", "×": r"\times", "≥": r"\geq", "≤": r"\leq", "±": r"\pm", "·": r"\cdot", "√": r"\surd"}
_MATHS |= {"≈": r"\approx", "≠": r"\neq", "∞": r"\infty", "→": r"\rightarrow", "⁺": "^+", "⁻": "^-"}
_MATHS |= {raised: f"^{digit}" for digit, raised in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
_MATHS |= {lowered: f"_{digit}" for digit, lowered in enumerate("₀₁₂₃₄₅₆₇₈₉")}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _MATHS[_letter] = f"\\{_name.capitalize() if _letter.isupper() else _name}"
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}", "`": r"\textasciigrave{}"},
        # At the start of a row, [ and * would be read as arguments of the \\ before them.
        **{"[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": ""},
        **{"\u00a0": "~", "‑": "-", "–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "…": r"\dots{}"},
        **{sign: f"${maths}$" for sign, maths in _MATHS.items()},
    }
)
_PREAMBLE = r"""% Compiles beside its figures with pdflatex.
% For labels in other scripts, use lualatex or xelatex and set a font for them.
\documentclass[12pt]{article}
\usepackage[margin=1in]{geometry}
\usepackage{array,booktabs,graphicx,iftex,longtable,needspace,parskip}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \usepackage{lmodern}
\else
  \usepackage{fontspec}
\fi
\setlength{\LTleft}{0pt}
\setlength{\LTpre}{4pt}
\setlength{\LTpost}{0pt}
\setlength{\emergencystretch}{3em}
\newsavebox{\picturebox}
% A figure at its own size, unless the page is too small for that.
\newcommand{\fitted}[1]{%
  \sbox{\picturebox}{\includegraphics{#1}}%
  \ifdim\wd\picturebox>\linewidth\sbox{\picturebox}{\resizebox{\linewidth}{!}{\usebox{\picturebox}}}\fi
  \ifdim\ht\picturebox>TALLESTin\sbox{\picturebox}{\resizebox{!}{TALLESTin}{\usebox{\picturebox}}}\fi
  \usebox{\picturebox}}
\begin{document}""".replace("TALLEST", str(TALLEST_FIGURE))


def latex_document(blocks: Iterable[Block]) -> str:
    return "\n\n".join([_PREAMBLE, *map(_block, blocks), "\\end{document}\n"])


def latex_table(title: str, table: Printed, note: str) -> str:
    """A float, to input into a document of the user's."""
    columns = list(range(len(table.headings)))
    heading, *rows = _rows(table, columns, line_break="; ")
    lines = [
        r"% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}.",
        r"\begin{table}",
        rf"\caption{{{_escaped(title)}}}",
        r"\centering\small",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        *[r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"],
        r"\end{tabular}",
    ]
    if note:
        lines.append(rf"\par\smallskip\raggedright\footnotesize\textit{{Note.}} {_set(runs(note))}")
    return "\n".join([*lines, r"\end{table}", ""])


def _block(block: Block) -> str:
    match block:
        case Heading(0, text):
            return rf"\begin{{center}}\Large\bfseries {_escaped(text)}\end{{center}}"
        case Heading(level, text, new_page):
            command = r"\section*" if level == 1 else r"\subsection*"
            return ("\\clearpage\n" if new_page else "") + f"{command}{{{_escaped(text)}}}"
        case Paragraph(text, lead, hanging):
            opening = rf"\textbf{{{_escaped(lead)}}} " if lead else ""
            return (r"\hangindent=0.5in " if hanging else "") + opening + _set(text)
        case TableBlock(number, title, table, note):
            parts = [_long_table(table, strip) for strip in strips(table)]
            body = f"\n{{\\footnotesize Table {number}, continued}}\n".join(parts)
            room = rf"\bigskip\Needspace{{{min(len(table.rows) + 8, 20)}\baselineskip}}"
            return "\n".join([room, _caption(f"Table {number}", title), body, _note(note)])
    return _figure(block)


def _figure(figure: FigureBlock) -> str:
    file = figure.file.replace("%", r"\csname @percentchar\endcsname ")
    picture = rf"\fitted{{{file}}}" if file.endswith(".pdf") else _escaped(f"[Insert {figure.file} here.]")
    lines = [_caption(f"Figure {figure.number}", figure.title), rf"\medskip{picture}\par", _note(figure.caption)]
    return "\n".join([r"\bigskip\begin{minipage}{\linewidth}", *lines, r"\end{minipage}"])


def _caption(label: str, title: str) -> str:
    return rf"\textbf{{{label}}}\\*\textit{{{_escaped(title)}}}\par\nopagebreak"


def _note(note: str) -> str:
    return rf"{{\footnotesize\textit{{Note.}} {_set(runs(note))}\par}}" if note else ""


def _long_table(table: Printed, strip: Strip) -> str:
    columns = [
        rf">{{\ragged{'left' if table.numeric[column] else 'right'}\arraybackslash}}p{{{width - CELL_PADDING:.3f}in}}"
        for column, width in zip(strip.columns, strip.widths, strict=True)
    ]
    heading, *rows = _rows(table, strip.columns, line_break=r"\newline ")
    size = rf"\fontsize{{{strip.points}}}{{{strip.points + 3}}}\selectfont"
    lines = [
        rf"{{{size}\setlength{{\tabcolsep}}{{{CELL_PADDING / 2 - 0.001:.3f}in}}",
        rf"\begin{{longtable}}{{{''.join(columns)}}}",
        *[r"\toprule", heading, r"\midrule\endhead", *rows, r"\bottomrule"],
        r"\end{longtable}}",
    ]
    return "\n".join(lines)


def _rows(table: Printed, columns: list[int], line_break: str) -> list[str]:
    """The heading, and then the rows."""
    return [
        " & ".join(
            line_break.join(_set(runs(line, heading=index == 0)) for line in row[column].split("\n"))
            for column in columns
        )
        + r" \\"
        for index, row in enumerate([table.headings, *table.rows])
    ]


def _set(text: list[Run]) -> str:
    return "".join(rf"\textit{{{_escaped(run.text)}}}" if run.italic else _escaped(run.text) for run in text)


def _escaped(text: str) -> str:
    return CONTROL.sub(" ", text).translate(_LATEX)
