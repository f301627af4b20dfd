"""Prompts that no cache has seen, and that make a model write at length."""

from random import Random

from hostctl.agent.frozen import frozen

NOUNS = """
    anchor apple army bank bell bird boat book bread bridge candle castle city clock cloud coast corn desert doctor
    door engine farm field fire forest garden glass gold harbor hill horse house iron island king lake letter light
    map market milk mirror moon mountain music night ocean paper rain river road salt school ship snow star stone
    storm train tree village wall wheel window winter
""".split()  # noqa: SIM905
FEW_WORDS = 8
MORE_WORDS = 72


def prompt(words: int, random: Random) -> str:
    """Return a new prompt of about so many words.

    It differs from its first token on, which defeats a prefix cache, and its reply defeats a cache of drafts.
    """
    nouns = " ".join(random.choices(NOUNS, k=words))
    return f"{random.randrange(10**7, 10**8)} {nouns}\nWrite a very long story that uses some of those words."


@frozen
class TokenCalibration:
    """How many tokens the server counted in a prompt of FEW_WORDS, and in one of MORE_WORDS."""

    few: int
    more: int

    def words_for(self, tokens: int | None) -> int:
        """Return how many words make a prompt of so many tokens. None asks for a short one."""
        if tokens is None:
            return FEW_WORDS
        per_word = max(self.more - self.few, 1) / (MORE_WORDS - FEW_WORDS)
        return max(1, FEW_WORDS + round((tokens - self.few) / per_word))
