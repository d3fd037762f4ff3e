"""Runs math-verify in a process of its own: a JSON pair of answers in, true or false out.

math-verify's own time limits need a main thread, and cannot stop one long operation on integers.
Here the system ends the process when a check has used its processor time.
"""

import dataclasses
import json
import logging
import signal
import sys
from typing import Any

# math-verify compares to a fixed number of decimal places, so all tiny values are equal to it.
ROUNDING = 2e-4  # the share by which a decimal may miss


def differ(wanted: list[Any], said: list[Any]) -> bool:
    """Return whether the numbers in two parsed answers, which math-verify calls equal, are not."""
    import sympy

    try:
        first, second = (
            sorted(numbers_in(each[0]), key=lambda number: sympy.re(number.evalf(30)))
            for each in (wanted, said)
        )
        for a, b in zip(first, second, strict=True):
            gap = a - b
            if gap.is_Rational and not gap.is_zero:
                return True
            size = max(abs(a.evalf(30)), abs(b.evalf(30)))
            if gap.is_zero is False and abs(gap.evalf(30)) > ROUNDING * size:
                return True
    except (ValueError, TypeError, AttributeError, IndexError):
        pass  # they are not alike in shape, so math-verify's word stands
    return False


def numbers_in(answer: Any) -> list[Any]:
    """Return the finite numbers in a value, tuple, set, interval, matrix or equation."""
    import sympy

    if isinstance(answer, sympy.MatrixBase):
        parts = answer.flat()
    elif isinstance(answer, sympy.Tuple | sympy.Set | sympy.Eq):
        parts = answer.args
    else:
        is_number = isinstance(answer, sympy.Expr) and answer.is_number and answer.is_finite
        return [answer.doit()] if is_number else []
    return [number for part in parts for number in numbers_in(part)]


def main() -> None:
    """Answer each line of standard input with a verdict, until it ends."""
    replies, sys.stdout = sys.stdout, sys.stderr
    logging.disable()
    from math_verify import LatexExtractionConfig, parse, verify

    usual = LatexExtractionConfig()
    # Among its units are letters such as t and ab, which it would drop from 2t and 2ab.
    no_units = dataclasses.replace(usual.normalization_config, units=False)
    unitless = LatexExtractionConfig(normalization_config=no_units)

    def read(text: str) -> list[Any]:
        config = usual if "\\text" in text or "\\mbox" in text else unitless
        return parse(f"$\\boxed{{{text}}}$", [config], parsing_timeout=0)

    def same(gold: str, given: str) -> bool:
        wanted, said = read(gold), read(given)
        is_percent = any(word in text for text in (gold, given) for word in ("%", "percent"))
        return verify(wanted, said, timeout_seconds=0) and (is_percent or not differ(wanted, said))

    print(json.dumps(same("\\frac{1}{2}", "\\sqrt{0.25}")), file=replies, flush=True)  # warms up
    for line in sys.stdin:
        gold, given, seconds = json.loads(line)
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_PROF, seconds)
        print(json.dumps(same(gold, given)), file=replies, flush=True)


if __name__ == "__main__":
    main()
