"""A table as LaTeX."""

import unicodedata

from rlmem.report.text.tables import Exhibit

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}", "`": r"\textasciigrave{}"},
    # At the start of a row, [ and * would be read as arguments of the \\ before them.
    **{"[": "{[}", "]": "{]}", "*": "{*}", "\n": "; ", "\r": "", "−": "$-$", "′": "$'$", "×": r"$\times$", "²": "$^2$"},
    **{"≥": r"$\geq$", "≤": r"$\leq$", "Δ": r"$\Delta$"},
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
}


def _escaped(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def latex_table(exhibit: Exhibit) -> str:
    table = exhibit.table

    def row(cells: list[str]) -> str:
        return " & ".join(map(_escaped, cells)) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}.",
        r"\begin{table}",
        rf"\caption{{{_escaped(exhibit.title)}}}",
        r"\centering\small",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        *[r"\toprule", row(table.headings), r"\midrule", *map(row, table.rows), r"\bottomrule"],
        r"\end{tabular}",
    ]
    if exhibit.note:
        lines.append(rf"\par\smallskip\raggedright\footnotesize\textit{{Note.}} {_escaped(exhibit.note)}")
    return "\n".join([*lines, r"\end{table}", ""])
