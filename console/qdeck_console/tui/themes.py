"""The themes: a colour for each purpose. Greys stay grey on a 256-colour terminal."""

from dataclasses import dataclass

from textual.theme import Theme


@dataclass(frozen=True)
class Palette:
    name: str
    dark: bool
    background: str
    panel: str  # Behind the header, the footer and dialogs.
    cursor: str  # Behind the selected row.
    colours: dict[str, str]  # By purpose.
    heat: tuple[str, ...]  # From idle to full.
    series: tuple[str, ...]  # To tell jobs or users apart.

    @property
    def ansi(self) -> bool:
        return self.background == "default"


def _purposes(
    text: str, muted: str, faint: str, accent: str, good: str, warning: str, bad: str, other: str
) -> dict[str, str]:
    return {
        "text": text,
        "muted": muted,
        "faint": faint,
        "accent": accent,
        "good": good,
        "warning": warning,
        "bad": bad,
        "running": good,
        "waiting": warning,
        "held": other,
        "done": muted,
        "failed": bad,
        "cancelled": muted,
        "cores": accent,
        "memory": other,
        "gpus": good,
        "stranded": bad,
        "reserved": warning,
        "outside": muted,
    }


DARK = Palette(
    "dark", True, "#15171a", "#24272c", "#363b45",
    _purposes(
        "#d7dae0", "#8b919c", "#464b54", "#61b5ff", "#7fd88f", "#f0c05f", "#ff7079", "#c49bff"
    ),
    heat=("#464b54", "#3f86c9", "#4fc1b0", "#b5d65f", "#f0b04f", "#ff6b5f"),
    series=("#61b5ff", "#7fd88f", "#c49bff", "#4fd1c5", "#ff9f6b", "#f58fc6", "#b5d65f", "#8f9fff"),
)  # fmt: skip
LIGHT = Palette(
    "light", False, "#fafafa", "#e6e7e9", "#d4d7dc",
    _purposes(
        "#24272c", "#626873", "#b9bdc4", "#0a62c2", "#17752f", "#935f00", "#c4242f", "#7d3fc9"
    ),
    heat=("#b9bdc4", "#4f94d6", "#12917f", "#6f8f00", "#c97400", "#d1242f"),
    series=("#1f74d1", "#23893c", "#8a4fd6", "#0f8b83", "#cc5f14", "#c23b8a", "#6f8500", "#4f5bd6"),
)  # fmt: skip
ANSI = Palette(
    "ansi", True, "default", "default", "default",
    _purposes("default", "default", "bright_black", "cyan", "green", "yellow", "red", "magenta"),
    heat=("bright_black", "blue", "cyan", "green", "yellow", "red"),
    series=("cyan", "green", "magenta", "blue", "bright_cyan", "bright_green", "bright_magenta"),
)  # fmt: skip
PALETTES = {palette.name: palette for palette in (DARK, LIGHT, ANSI)}


def textual_theme(palette: Palette) -> Theme:
    """Stylesheets get `$muted`, `$faint`, `$frame` and `$frame-focused` beside Textual's own."""

    def css(colour: str) -> str:
        return f"ansi_{colour}" if palette.ansi else colour

    colours = {purpose: css(colour) for purpose, colour in palette.colours.items()}
    variables = {
        "muted": colours["muted"],
        "faint": colours["faint"],
        "frame": colours["faint"],
        "frame-focused": colours["accent"],
        "border": colours["accent"],
        "border-blurred": colours["faint"],
        "block-cursor-background": css(palette.cursor),
        "block-cursor-foreground": colours["text"],
        "block-cursor-text-style": "reverse" if palette.ansi else "bold",
        "input-cursor-background": css(palette.background),
        "input-cursor-foreground": colours["text"],
        "input-cursor-text-style": "reverse",
        "scrollbar": colours["faint"],
        "scrollbar-hover": colours["muted"],
        "scrollbar-active": colours["accent"],
        "scrollbar-background": css(palette.background),
        "ansi-background": "ansi_default",
        "ansi-foreground": "ansi_default",
    }
    return Theme(
        name=palette.name,
        primary=colours["accent"],
        secondary=colours["held"],
        accent=colours["accent"],
        warning=colours["warning"],
        error=colours["bad"],
        success=colours["good"],
        foreground=colours["text"],
        background=css(palette.background),
        surface=css(palette.background),
        panel=css(palette.panel),
        dark=palette.dark,
        ansi=palette.ansi,
        variables=variables,
    )
