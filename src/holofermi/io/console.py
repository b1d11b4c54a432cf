"""Transliterate Greek letters and other symbols that the output's encoding lacks.

Redirected output on Windows is cp1252, in which "α = 0.6" becomes "alpha = 0.6".
"""

import codecs
import sys
import unicodedata

TRANSLITERATION_HANDLER = "holofermi.transliterate"  # for a codec's `errors` argument
_ASCII_FORMS = {"√": "sqrt ", "−": "-", "→": "->", "≥": ">=", "≤": "<=", "≈": "~", "″": "''"}
_ASCII_FORMS |= {"±": "+/-", "×": "x", "°": " deg", "–": "-", "∞": "inf", "²": "^2"}


def _transliterate(character: str) -> str:
    name = unicodedata.name(character, "").replace("LAMDA", "LAMBDA")
    if name.startswith("GREEK"):
        return name.split()[-1].title() if character.isupper() else name.split()[-1].lower()
    ascii_text = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return _ASCII_FORMS.get(character) or ascii_text or "?"


def _handle_encode_error(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(_transliterate, error.object[error.start : error.end])), error.end


codecs.register_error(TRANSLITERATION_HANDLER, _handle_encode_error)


def make_printable(text: str) -> str:
    """Return `text` with the characters that `sys.stdout` cannot encode transliterated."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, TRANSLITERATION_HANDLER).decode(encoding)
