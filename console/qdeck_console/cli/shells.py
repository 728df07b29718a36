"""Click's completion for each shell, mended where it trips."""

from click.shell_completion import BashComplete, FishComplete, ShellComplete, ZshComplete


class _Bash(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        """Bash hands over `--queue=b` as three words."""
        words, typed = super().get_completion_args()
        pairs = zip(["", *words], words, strict=False)
        return [word for last, word in pairs if word != "=" or not last.startswith("--")], typed


class _Zsh(ZshComplete):
    @property
    def func_name(self) -> str:
        """As its file is named. Under another name, each shell's second Tab would do nothing."""
        return f"_{self.prog_name}"


SHELLS: dict[str, type[ShellComplete]] = {"bash": _Bash, "zsh": _Zsh, "fish": FishComplete}
